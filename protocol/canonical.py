"""Canonical JSON and fingerprints: the one spelling of a value that is hashed or signed.

Keys are sorted, there are no spaces, text stays unescaped UTF-8 and numbers are spelled as Python
spells them, so `5.0` differs from `5`. msgspec cannot write this: it spells exponents another way
and turns NaN into `null`.
"""

import hashlib
import json

_encode = json.JSONEncoder(sort_keys=True, separators=(",", ":"), ensure_ascii=False, allow_nan=False).encode


def canonical_bytes(value: object) -> bytes:
    """Spell a value made of JSON types. Raises `ValueError` for NaN, infinity or a lone surrogate."""
    return _encode(value).encode()


def digest(data: bytes) -> str:
    return f"sha256:{hashlib.sha256(data).hexdigest()}"


def fingerprint(value: object) -> str:
    return digest(canonical_bytes(value))
