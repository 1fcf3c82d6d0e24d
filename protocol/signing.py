"""Ed25519 for everything that Town signs.

Grants, attestations and receipts sign a value's canonical JSON and spell keys and signatures in
lowercase hex: `Signer.sign` and `verify`. Transcripts define their own bytes and use base64, so they
build on `Signer.sign_bytes` and `verify_bytes`.
"""

from __future__ import annotations

import os
from typing import Self

from nacl import bindings
from nacl.exceptions import BadSignatureError

from protocol.canonical import canonical_bytes, fingerprint

SEED_BYTES = 32
PUBLIC_KEY_BYTES = 32
SIGNATURE_BYTES = 64


class Signer:
    """One private key. Its `repr` shows only the public half."""

    __slots__ = ("_secret", "public_key")

    def __init__(self, seed: bytes) -> None:
        """Raises `ValueError` unless `seed` is 32 bytes."""
        if len(seed) != SEED_BYTES:
            raise ValueError(f"an Ed25519 seed is {SEED_BYTES} bytes, not {len(seed)}")
        self.public_key, self._secret = bindings.crypto_sign_seed_keypair(seed)

    @classmethod
    def generate(cls) -> Self:
        return cls(os.urandom(SEED_BYTES))

    @classmethod
    def from_hex(cls, seed_hex: str) -> Self:
        """The inverse of `seed_hex`. Raises `ValueError` for anything but 64 hex digits."""
        return cls(bytes.fromhex(seed_hex))

    @property
    def seed_hex(self) -> str:
        """The secret, for a keystore or a grant's `session_private`."""
        return self._secret[:SEED_BYTES].hex()

    @property
    def public_hex(self) -> str:
        return self.public_key.hex()

    @property
    def agent_id(self) -> str:
        return agent_id(self.public_hex)

    def sign(self, value: object) -> str:
        """The hex signature over `value`'s canonical JSON."""
        return self.sign_bytes(canonical_bytes(value)).hex()

    def sign_bytes(self, message: bytes) -> bytes:
        return bindings.crypto_sign(message, self._secret)[:SIGNATURE_BYTES]

    def __repr__(self) -> str:
        return f"Signer(public_hex={self.public_hex!r})"


def verify(public_hex: str, value: object, signature_hex: str) -> bool:
    """Whether that key signed `value`. A malformed key, signature or value is `False`."""
    try:
        return verify_bytes(bytes.fromhex(public_hex), canonical_bytes(value), bytes.fromhex(signature_hex))
    except (TypeError, ValueError):
        return False


def verify_bytes(public_key: bytes, message: bytes, signature: bytes) -> bool:
    """Whether that key signed `message`. A key or signature of the wrong length is `False`."""
    # libsodium reads a fixed number of bytes from each, whatever it was given.
    if len(public_key) != PUBLIC_KEY_BYTES or len(signature) != SIGNATURE_BYTES:
        return False
    try:
        bindings.crypto_sign_open(signature + message, public_key)
    except BadSignatureError:
        return False
    return True


def agent_id(public_hex: str) -> str:
    """The `did:town:` identifier of a public key."""
    return "did:town:" + fingerprint(public_hex).removeprefix("sha256:")[:24]
