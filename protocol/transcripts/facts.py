"""One fact, and the bytes that its signatures cover."""

import math
from binascii import a2b_base64, b2a_base64
from typing import Any, Literal, TypeAlias

import msgspec

from protocol.signing import Signer, verify_bytes
from protocol.transcripts.jcs import jcs

Kind: TypeAlias = Literal["exhibit", "stipulation"]

CANON = "town-fact-1"
EXPIRING_CANON = "town-fact-2"


class Signature(msgspec.Struct, frozen=True, omit_defaults=True, gc=False):
    alg: Literal["ed25519"]
    signer_pubkey: str
    signature: str
    signed_at: int | float
    canon: str | None = None
    """Names the layout of the signed bytes."""
    expires_at: int | float | None = None

    @property
    def is_checkable(self) -> bool:
        return self.canon in (CANON, EXPIRING_CANON)


class Fact(msgspec.Struct, frozen=True):
    kind: Kind
    name: str
    """An exhibit's uri, or a stipulation's name."""
    json: msgspec.Raw
    """The value stays text. Decoded, it could take thirty times the memory that a quota counts."""
    signatures: tuple[Signature, ...] = ()
    """The first is the recorder's. The rest are from others who found the same value."""

    def __post_init__(self) -> None:
        # A decoded `Raw` would keep the whole of its message alive.
        msgspec.structs.force_setattr(self, "json", self.json.copy())

    @classmethod
    def of(cls, kind: Kind, name: str, value: Any, signatures: tuple[Signature, ...] = ()) -> "Fact":
        """`value` must be JSON data."""
        return cls(kind, name, msgspec.Raw(msgspec.json.encode(value)), signatures)

    @property
    def value(self) -> Any:
        """An exhibit as it was fetched, or a stipulation's `{"data", "conf"}`."""
        return msgspec.json.decode(self.json)

    @property
    def expires_at(self) -> float:
        """The earliest that any signer named."""
        return min([it.expires_at for it in self.signatures if it.expires_at is not None], default=math.inf)

    def signed_bytes(self, signed_at: float, expires_at: float | None = None) -> bytes:
        return _signed_bytes(self.kind, self.name, self.value, signed_at, expires_at)

    def is_signed_by(self, signature: Signature) -> bool:
        key, signed = read_base64(signature.signer_pubkey), read_base64(signature.signature)
        return verify_bytes(key, self.signed_bytes(signature.signed_at, signature.expires_at), signed)

    def agrees_with(self, other: "Fact") -> bool:
        """Whether a signature over one holds for the other. Python's `==` would take `true` for 1."""
        same_text = (self.kind, self.name, self.json) == (other.kind, other.name, other.json)
        return same_text or self.signed_bytes(0) == other.signed_bytes(0)


def sign_fact(
    signer: Signer, kind: Kind, name: str, value: Any, now_s: float, ttl_s: float | None = None
) -> Fact:
    """`value` must be JSON data. With `ttl_s`, the time when it expires is signed too."""
    signed_at, expires_at = (
        (int(now_s), None) if ttl_s is None else (round(now_s, 3), round(now_s + ttl_s, 3))
    )
    signed = _base64(signer.sign_bytes(_signed_bytes(kind, name, value, signed_at, expires_at)))
    canon = CANON if ttl_s is None else EXPIRING_CANON
    signature = Signature("ed25519", public_key_text(signer), signed, signed_at, canon, expires_at)
    return Fact.of(kind, name, value, (signature,))


def public_key_text(signer: Signer) -> str:
    """The key as transcripts and policies spell it."""
    return _base64(signer.public_key)


def read_base64(text: str) -> bytes:
    """Empty unless `text` is the one right spelling, so that one key can never count as two signers."""
    try:
        data = a2b_base64(text)
    except ValueError:
        return b""
    return data if _base64(data) == text else b""


def _signed_bytes(kind: Kind, name: str, value: Any, signed_at: float, expires_at: float | None) -> bytes:
    if expires_at is None:
        return f"{CANON}\n".encode() + jcs([kind, name, value, signed_at])
    return f"{EXPIRING_CANON}\n".encode() + jcs([kind, name, value, signed_at, expires_at])


def _base64(data: bytes) -> str:
    return b2a_base64(data, newline=False).decode()
