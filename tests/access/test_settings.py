"""TLS, and settings that must not start."""

import datetime
import ipaddress
import ssl

import click
import httpx2
import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from tests.tasks.nodes import open_node, web
from town.base.errors import InputError
from town.cli.commands.serve import command
from town.cli.serve_options import settings_of
from town.server.daemon import tls_context


def read(*flags):
    """The settings alone. Nothing is bound."""
    return settings_of(command.make_context("serve", list(map(str, flags))).params)


def certificate(path, password=None):
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.datetime.now(datetime.UTC)
    name, day = x509.Name.from_rfc4514_string(f"CN={path.stem}"), datetime.timedelta(1)
    names = x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address("127.0.0.1"))])
    built = x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + day).add_extension(
        names, False
    )
    pem = serialization.Encoding.PEM
    lock = serialization.BestAvailableEncryption(password) if password else serialization.NoEncryption()
    private = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, lock)
    path.write_bytes(built.sign(key, hashes.SHA256()).public_bytes(pem) + private)
    return path


async def test_tls_with_client_certificates(tmp_path):
    server, client = certificate(tmp_path / "server.pem"), certificate(tmp_path / "client.pem")
    async with open_node(runs_tasks=False, tls_cert=server, tls_client_ca=client) as node:
        url, key = await node.listen(), (await node.issue()).key
        context = ssl.create_default_context(cafile=server)
        with pytest.raises((httpx2.TransportError, ssl.SSLError)):
            async with web(url, key, verify=context) as http:
                await http.get("/v1/usage")
        context.load_cert_chain(client)
        async with web(url, key, verify=context) as http:
            assert (await http.get("/v1/usage")).status_code == 200
    assert url.startswith("https://")


def test_unusable_tls_files_are_named(tmp_path):
    good, other = certificate(tmp_path / "good.pem"), certificate(tmp_path / "other.pem")
    (junk := tmp_path / "junk.pem").write_text("junk")
    for flags, cause in [
        ([junk], "junk.pem"),
        ([good, "--tls-key", other], "goes with it"),
        ([good, "--tls-client-ca", junk], "junk.pem"),
        ([certificate(tmp_path / "locked.pem", b"secret")], "encrypted"),
    ]:
        with pytest.raises(InputError, match=cause):
            tls_context(read("--tls-cert", *flags))


@pytest.mark.parametrize("host", ["0.0.0.0", "::", "", "town.example"])
def test_going_beyond_loopback_needs_credentials(monkeypatch, host):
    for weak in ("", "short"):
        monkeypatch.setenv("TOWN_ADMIN_TOKEN", weak)
        with pytest.raises(InputError, match="TOWN_ADMIN_TOKEN"):
            read("--host", host)
    monkeypatch.setenv("TOWN_ADMIN_TOKEN", token := "0123456789abcdef")
    with pytest.raises(InputError, match="in the clear"):
        read("--host", host)
    assert token not in repr(read("--host", host, "--allow-plain-http"))


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--oidc-issuer https://id.example", "--oidc-audience"),
        ("--oidc-audience town", "--oidc-issuer"),
        ("--oidc-issuer http://id.example --oidc-audience town", "https"),
        ("--max-daily-spend 5", "--input-price"),
        ("--max-daily-spend nan", "positive"),
        ("--rate-limit 0", "positive"),
        ("--task-timeout 1000", "at most 300"),
    ],
)
def test_settings_that_make_no_sense_are_refused(flags, cause):
    with pytest.raises((InputError, click.BadParameter), match=cause):
        read(*flags.split())


def test_flags_reach_the_settings():
    settings = read(*["--rate-limit", 5, "--max-agents", 2, "--fetch-origin", "u", "--input-price", 2])
    assert (settings.limits.rate, settings.limits.burst, settings.limits.agents) == (5, 10, 2)
    assert (settings.fetch_origins, settings.spend.input_price) == (("u",), 2)
