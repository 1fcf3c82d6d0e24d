"""Messages cross every boundary as bytes, so no two actors ever share a mutable object."""

from functools import lru_cache
from typing import Any, Literal

import msgspec

from actors._errors import BadMessage

MESSAGE_BYTES_MAX = 1 << 20

Encoding = Literal["msgpack", "json"]


class Codec:
    """Copies values of one type by encoding and decoding them, which also validates them."""

    __slots__ = ("_bytes_max", "_decode", "_encode", "expected")

    def __init__(self, encoding: Encoding, expected: Any, bytes_max: int) -> None:
        module = getattr(msgspec, encoding)
        self._encode = module.Encoder().encode
        self._decode = module.Decoder(expected).decode
        self._bytes_max = bytes_max
        self.expected = expected

    def copy(self, value: object) -> Any:
        try:
            data = self._encode(value)
            if len(data) > self._bytes_max:
                raise BadMessage(f"the message has {len(data)} bytes; the limit is {self._bytes_max}")
            return self._decode(data)
        except (msgspec.MsgspecError, TypeError, ValueError, OverflowError, RecursionError) as error:
            raise BadMessage(str(error)) from error


shared_codec = lru_cache(256)(Codec)
