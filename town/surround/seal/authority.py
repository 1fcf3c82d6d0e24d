"""A certificate authority that lasts for one command. Its key is never written down."""

import datetime
import ipaddress
import os
import secrets
import ssl
import warnings
from functools import cached_property
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

SYSTEM_BUNDLES = (
    "/etc/ssl/certs/ca-certificates.crt",
    "/etc/pki/tls/certs/ca-bundle.crt",
    "/etc/ssl/cert.pem",
)

_HOSTS_MAX = 1000
_PEM = serialization.Encoding.PEM


class Authority:
    def __init__(self, folder: Path, *, with_public_roots: bool) -> None:
        self._folder = folder
        self._key, self._servers_key = (ec.generate_private_key(ec.SECP256R1()) for _ in range(2))
        self._name = x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, "Town, for one command")])
        self._contexts: dict[str, ssl.SSLContext] = {}
        signs_only = x509.KeyUsage(True, False, False, False, False, True, True, False, False)
        self._own = self._issue(self._name, self._key, x509.BasicConstraints(True, 0), signs_only)
        self.certificate = folder / "authority.pem"
        self.certificate.write_bytes(self._own.public_bytes(_PEM))
        self.bundle = folder / "bundle.pem"
        """What the agent trusts. The usual roots are slow to load, and only a real server needs them."""
        self._roots = _public_roots() if with_public_roots else b""
        self.bundle.write_bytes(self.certificate.read_bytes() + self._roots)

    @cached_property
    def java_store(self) -> Path:
        from cryptography.hazmat.primitives.serialization import pkcs12

        with warnings.catch_warnings(action="ignore"):  # Some public roots break a rule of form.
            trusted = x509.load_pem_x509_certificates(self.bundle.read_bytes())
        entries = [pkcs12.PKCS12Certificate(it, b"%d" % number) for number, it in enumerate(trusted)]
        path = self._folder / "bundle.p12"
        path.write_bytes(
            pkcs12.serialize_java_truststore(entries, serialization.BestAvailableEncryption(b"public"))
        )
        return path

    def serving(self, dialed_host: str) -> ssl.SSLContext:
        """A context that is whichever host the client asks for, or else the one that it dialed."""
        if dialed_host not in self._contexts:
            if len(self._contexts) == _HOSTS_MAX:
                self._contexts.clear()
            self._contexts[dialed_host] = self._new_context(dialed_host)
        return self._contexts[dialed_host]

    def _new_context(self, host: str) -> ssl.SSLContext:
        def become_asked(connection: ssl.SSLObject | ssl.SSLSocket, asked: str | None, _: object) -> None:
            if asked and asked != host:
                connection.context = self.serving(asked)

        try:
            names: list[x509.GeneralName] = [x509.IPAddress(ipaddress.ip_address(host))]
        except ValueError:
            names = [x509.DNSName(host.encode("ascii", "replace").decode())]
        if host == "localhost":
            names += [x509.IPAddress(ipaddress.ip_address(it)) for it in ("127.0.0.1", "::1")]
        subject = x509.Name([x509.NameAttribute(NameOID.ORGANIZATION_NAME, "Played by Town")])
        purpose = x509.ExtendedKeyUsage([ExtendedKeyUsageOID.SERVER_AUTH])
        certificate = self._issue(subject, self._servers_key, x509.SubjectAlternativeName(names), purpose)
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.set_alpn_protocols(["http/1.1"])
        context.num_tickets = 0  # A ticket would look like the start of a reply to the clock's hooks.
        context.sni_callback = become_asked
        # The standard library reads a key only from a file.
        file = self._folder / secrets.token_hex(8)
        key = self._servers_key.private_bytes(
            _PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
        )
        file.write_bytes(key + certificate.public_bytes(_PEM))
        context.load_cert_chain(file)
        file.unlink()
        return context

    def _issue(
        self, name: x509.Name, key: ec.EllipticCurvePrivateKey, *extensions: x509.ExtensionType
    ) -> x509.Certificate:
        now, day = datetime.datetime.now(datetime.UTC), datetime.timedelta(days=1)
        builder = x509.CertificateBuilder(self._name, name, key.public_key(), x509.random_serial_number())
        builder = builder.not_valid_before(now - day).not_valid_after(now + 30 * day)
        own_id = x509.SubjectKeyIdentifier.from_public_key(key.public_key())
        issuer_id = x509.AuthorityKeyIdentifier.from_issuer_public_key(self._key.public_key())
        for extension in (*extensions, own_id, issuer_id):
            builder = builder.add_extension(extension, critical=isinstance(extension, x509.BasicConstraints))
        return builder.sign(self._key, hashes.SHA256())


def _public_roots() -> bytes:
    places = (os.environ.get("SSL_CERT_FILE"), ssl.get_default_verify_paths().cafile, *SYSTEM_BUNDLES)
    return next((Path(place).read_bytes() for place in places if place and os.path.isfile(place)), b"")
