"""Links carry frames of UTF-8 bytes between two ends, in order, with back-pressure."""

from __future__ import annotations

import struct
from abc import abstractmethod
from collections.abc import Iterator, Sequence
from typing import Self

import msgspec
import trio

from actors._errors import FrameTooLarge, LinkClosed

FRAME_BYTES_MAX = 16 << 20

_LENGTH = struct.Struct("!I")
_encode = msgspec.json.Encoder().encode


class Link(trio.abc.AsyncResource):
    """One end of a link. Any number of tasks may send, and one at a time may receive."""

    frame_bytes_max = FRAME_BYTES_MAX

    async def send(self, frame: bytes) -> None:
        """Raises `FrameTooLarge` or `LinkClosed`. A cancelled send may leave the link closed."""
        if len(frame) > self.frame_bytes_max:
            raise FrameTooLarge(f"the frame has {len(frame)} bytes; the limit is {self.frame_bytes_max}")
        try:
            await self._send(frame)
        except (trio.BrokenResourceError, trio.ClosedResourceError) as error:
            raise LinkClosed from error

    async def receive(self) -> bytes:
        """Raises `LinkClosed` after the last frame. A cancelled receive loses nothing."""
        try:
            return await self._receive()
        except (trio.BrokenResourceError, trio.ClosedResourceError, trio.EndOfChannel) as error:
            raise LinkClosed from error

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> bytes:
        try:
            return await self.receive()
        except LinkClosed:
            raise StopAsyncIteration from None

    @abstractmethod
    async def _send(self, frame: bytes) -> None: ...

    @abstractmethod
    async def _receive(self) -> bytes: ...


def pack_frames(envelopes: Sequence[object], frame_bytes_max: int = FRAME_BYTES_MAX) -> Iterator[bytes]:
    """Encode envelopes as one JSON array, or as several if that one would be over the limit."""
    frame = _encode(envelopes)
    if len(frame) > frame_bytes_max and (half := len(envelopes) // 2):
        del frame
        yield from pack_frames(envelopes[:half], frame_bytes_max)
        yield from pack_frames(envelopes[half:], frame_bytes_max)
    elif envelopes:
        yield frame


class _ChannelLink(Link):
    def __init__(self, outbound: trio.MemorySendChannel[bytes], inbound: trio.MemoryReceiveChannel[bytes]):
        self._outbound = outbound
        self._inbound = inbound

    async def _send(self, frame: bytes) -> None:
        await self._outbound.send(frame)

    async def _receive(self) -> bytes:
        return await self._inbound.receive()

    async def aclose(self) -> None:
        self._outbound.close()
        await self._inbound.aclose()


def channel_pair(frames_in_flight: int = 8) -> tuple[Link, Link]:
    """Both ends of a link inside this process."""
    near_out, far_in = trio.open_memory_channel[bytes](frames_in_flight)
    far_out, near_in = trio.open_memory_channel[bytes](frames_in_flight)
    return _ChannelLink(near_out, near_in), _ChannelLink(far_out, far_in)


class StreamLink(Link):
    """A link over a byte stream, such as a socket to a child process. Frames carry their length."""

    def __init__(self, stream: trio.abc.Stream) -> None:
        self._stream = stream
        self._sending = trio.StrictFIFOLock()
        self._buffer = bytearray()

    async def _send(self, frame: bytes) -> None:
        async with self._sending:
            try:
                await self._stream.send_all(_LENGTH.pack(len(frame)) + frame)
            except trio.Cancelled:
                await trio.aclose_forcefully(self._stream)  # Half a frame may be out.
                raise

    async def _receive(self) -> bytes:
        await self._fill(_LENGTH.size)
        (length,) = _LENGTH.unpack_from(self._buffer)
        if length > self.frame_bytes_max:
            await self.aclose()
            raise LinkClosed(f"the other end sent a frame of {length} bytes")
        end = _LENGTH.size + length
        await self._fill(end)
        frame = bytes(self._buffer[_LENGTH.size : end])
        del self._buffer[:end]
        return frame

    async def _fill(self, size: int) -> None:
        while len(self._buffer) < size:
            chunk = await self._stream.receive_some()
            if not chunk:
                raise LinkClosed
            self._buffer += chunk

    async def aclose(self) -> None:
        await self._stream.aclose()
