"""What travels on a link: calls one way, replies and pushed work the other."""

import json
from typing import Literal

import msgspec
from msgspec import Raw, Struct

from protocol.records import Json
from protocol.refusals import Refused

ENVELOPE_BYTES_MAX = 1 << 20

_NO_ARGS = Raw(b"{}")
_NULL = Raw(b"null")


class Call(Struct, frozen=True, gc=False, omit_defaults=True):
    """The arguments stay encoded until they reach whoever acts on them."""

    id: int | str
    op: str
    args: Raw = _NO_ARGS
    unreadable: str | None = None
    """Set by the town, in place of `args` that are not JSON, so that the refusal can name the cause."""

    @classmethod
    def carrying(cls, call_id: int | str, op: str, args: bytes) -> "Call":
        """A call with arguments that nobody has checked."""
        try:
            return cls(call_id, op, _decode_raw(args))
        except (ValueError, RecursionError):
            return cls(call_id, op, unreadable=args.decode(errors="replace"))


class Reply(Struct, frozen=True, gc=False, omit_defaults=True):
    """It has a `result` or an `error`. Its `id` is null only when a frame could not be read."""

    id: int | str | None
    result: Raw = Raw()
    error: Json | None = None

    @classmethod
    def of(cls, call: Call, result: object) -> "Reply":
        return cls(call.id, Raw(encode(result)))

    @classmethod
    def refusing(cls, call: Call, refusal: Refused) -> "Reply":
        return cls(call.id, error=refusal.error())


class Push(Struct, frozen=True, gc=False):
    """Claims that the town made for a subscriber."""

    push: Literal["work"]
    claims: Raw


class Incoming(Struct, frozen=True, gc=False):
    """A reply or a push, as a client reads it."""

    id: int | str | None = None
    result: Raw = _NULL
    error: Json | None = None
    push: str | None = None
    claims: Raw = _NULL


encode = msgspec.json.Encoder().encode
decode_incoming = msgspec.json.Decoder(list[Incoming]).decode
_decode_raw = msgspec.json.Decoder(Raw).decode
_decode_calls = msgspec.json.Decoder(list[Call] | Call).decode


def read_calls(frame: bytes) -> list[Call]:
    """The calls of a frame. One with a bad value does not spoil the others. Raises `Refused`."""
    try:
        calls = _decode_calls(frame)
    except msgspec.ValidationError as error:
        raise Refused("bad_frame", f"{error}.") from None
    except (ValueError, RecursionError):
        return _salvage(frame)
    return calls if isinstance(calls, list) else [calls]


def _salvage(frame: bytes) -> list[Call]:
    """Split a frame with the standard parser, which lets NaN and lone surrogates through."""
    try:
        value = json.loads(frame.decode())
        return [
            Call.carrying(head.id, head.op, json.dumps(envelope.get("args", {})).encode())
            for envelope in (value if isinstance(value, list) else [value])
            for head in [msgspec.json.decode(json.dumps({**envelope, "args": {}}), type=Call)]
        ]
    except (ValueError, TypeError, RecursionError):
        raise Refused("bad_frame") from None
