"""Each stored value starts with a checksum of its content and its place, so damage is never served."""

from zlib import crc32

from town.coordinator.stores.base import CHECKSUM_BYTES, Damaged


def with_checksum(scope: str, seq: int, content: bytes) -> bytes:
    return _checksum(scope, seq, content) + content


def checked(scope: str, seq: int, stored: bytes, what: str = "entry") -> bytes:
    """The content. Raises `Damaged`."""
    if stored[:1] == b"[":  # Format 1 had no checksums.
        return stored
    content = stored[CHECKSUM_BYTES:]
    if stored[:CHECKSUM_BYTES] != _checksum(scope, seq, content):
        raise Damaged(f"{what} {seq} of {scope} is damaged: its checksum is wrong")
    return content


def _checksum(scope: str, seq: int, content: bytes) -> bytes:
    return b"%08x" % crc32(content, crc32(f"{seq} {scope}\n".encode()))
