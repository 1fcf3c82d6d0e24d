"""A machine's state as bytes. Large collections go in slices, so other scopes are served in between."""

from collections.abc import Iterator
from functools import cache
from itertools import islice
from typing import Any

import msgspec
import trio

from protocol.envelopes import encode
from town.coordinator.machine import Machine

_ITEMS_A_SLICE = 4096
_DECODED_IN_PLACE_BYTES_MAX = 1 << 20
# ASCII's record separator, which JSON cannot hold unescaped.
_SEPARATOR = b"\x1e"


async def encode_snapshot(machine: Machine[Any]) -> bytes:
    """The state must not change until this returns."""
    state = machine.state
    large = {
        name: value
        for name, value in msgspec.structs.asdict(state).items()
        if type(value) in (dict, list, set) and len(value) > _ITEMS_A_SLICE
    }
    emptied = msgspec.structs.replace(state, **{name: type(value)() for name, value in large.items()})
    records = [encode((machine.now, emptied))]
    for name, value in large.items():
        items = iter(value.items() if type(value) is dict else value)
        while part := type(value)(islice(items, _ITEMS_A_SLICE)):
            await trio.lowlevel.checkpoint()
            records += (encode(name), encode(part))
    # Joining this much releases the interpreter's lock.
    return await trio.to_thread.run_sync(_SEPARATOR.join, records) if large else records[0]


async def restore_snapshot(machine: Machine[Any], snapshot: bytes) -> None:
    """Raises `msgspec.DecodeError`."""
    records = _records(snapshot)
    machine.now, machine.state = await _decode(_decoders(machine.state_type)[""], next(records))
    for record in records:
        name = msgspec.json.decode(record, type=str)
        part = await _decode(_decoders(machine.state_type)[name], next(records))
        whole = getattr(machine.state, name)
        (whole.extend if type(whole) is list else whole.update)(part)


async def _decode(decoder: msgspec.json.Decoder[Any], record: memoryview) -> Any:
    """What is nested in a state cannot be sliced, but a thread gives way whenever it runs Python code."""
    if len(record) > _DECODED_IN_PLACE_BYTES_MAX:
        return await trio.to_thread.run_sync(decoder.decode, record)
    await trio.lowlevel.checkpoint()
    return decoder.decode(record)


def _records(snapshot: bytes) -> Iterator[memoryview]:
    view, start = memoryview(snapshot), 0
    while (end := snapshot.find(_SEPARATOR, start)) >= 0:
        yield view[start:end]
        start = end + 1
    yield view[start:]


@cache
def _decoders(state_type: Any) -> dict[str, msgspec.json.Decoder[Any]]:
    """One for each field of the state, and under no name one for the first record."""
    types = {field.name: field.type for field in msgspec.structs.fields(state_type)}
    return {
        name: msgspec.json.Decoder(kind) for name, kind in (types | {"": tuple[float, state_type]}).items()
    }
