"""Envelopes on their way to a link. All that gather during one write share the next frame."""

from contextlib import suppress

import msgspec
import trio

from actors._errors import BadMessage, LinkClosed
from actors._links import Link, pack_frames

_WAITING_BYTES_MAX = 1 << 16
_encode = msgspec.json.Encoder().encode


class Outbox:
    """One task writes, so a sender that gives up never leaves half a frame on the link."""

    def __init__(self, link: Link) -> None:
        self.closed = False
        self._link = link
        self._waiting: list[msgspec.Raw] = []
        self._waiting_bytes = 0
        self._writing: list[msgspec.Raw] = []
        self._writer = trio.lowlevel.ParkingLot()
        self._senders = trio.lowlevel.ParkingLot()

    @property
    def is_full(self) -> bool:
        return self._waiting_bytes > _WAITING_BYTES_MAX and not self.closed

    @property
    def unwritten(self) -> list[msgspec.Raw]:
        return self._writing + self._waiting

    async def wait_for_room(self) -> None:
        while self.is_full:
            await self._senders.park()

    def put(self, envelope: object) -> None:
        """Raises `BadMessage`. It takes an envelope even when full."""
        try:
            data = _encode(envelope)
        except (TypeError, ValueError, RecursionError) as error:
            raise BadMessage(str(error)) from error
        if len(data) > (bytes_max := self._link.frame_bytes_max - len(b"[]")):
            raise BadMessage(f"the message has {len(data)} bytes; the limit is {bytes_max}")
        if self.closed:
            return
        self._waiting.append(msgspec.Raw(data))
        self._waiting_bytes += len(data)
        if self._writer:
            self._writer.unpark()

    def close(self) -> None:
        self.closed = True
        self._writer.unpark()
        self._senders.unpark_all()

    async def write(self) -> None:
        with suppress(LinkClosed):
            while self._waiting or not self.closed:
                if not self._waiting:
                    await self._writer.park()
                self._writing, self._waiting, self._waiting_bytes = self._waiting, [], 0
                if self._senders:
                    self._senders.unpark_all()
                for frame in pack_frames(self._writing, self._link.frame_bytes_max):
                    await self._link.send(frame)
                self._writing = []
        self.close()
