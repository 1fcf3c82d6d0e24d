"""Keccak-256, for the checksum of an address. `hashlib` has only SHA-3, which pads differently."""

from functools import reduce
from operator import xor

_RATE_BYTES = 136
_ROUNDS = 24


def keccak_256(data: bytes, *, padding: int = 0x01) -> bytes:
    """Of one block, so at most 135 bytes. With a `padding` of 6 it is SHA3-256, which tests compare it to."""
    assert len(data) < _RATE_BYTES
    state = int.from_bytes(data + bytes([padding]), "little") | 0x80 << 8 * (_RATE_BYTES - 1)
    lanes = [[(state >> 64 * (x + 5 * y)) % 2**64 for y in range(5)] for x in range(5)]
    register = 1
    for _ in range(_ROUNDS):
        parities = [reduce(xor, column) for column in lanes]
        lanes = [
            [lane ^ parities[x - 1] ^ _rotated(parities[(x + 1) % 5], 1) for lane in lanes[x]]
            for x in range(5)
        ]
        x, y, moving = 1, 0, lanes[1][0]
        for step in range(1, 25):
            x, y = y, (2 * x + 3 * y) % 5
            moving, lanes[x][y] = lanes[x][y], _rotated(moving, step * (step + 1) // 2 % 64)
        lanes = [
            [lanes[x][y] ^ (~lanes[(x + 1) % 5][y] & lanes[(x + 2) % 5][y]) for y in range(5)]
            for x in range(5)
        ]
        for bit in range(7):
            lanes[0][0] ^= (register & 1) << (2**bit - 1)
            register = (register << 1) ^ (0x171 if register & 0x80 else 0)
    return b"".join(lanes[x][0].to_bytes(8, "little") for x in range(4))


def _rotated(lane: int, bits: int) -> int:
    return (lane << bits | lane >> (64 - bits)) % (1 << 64)
