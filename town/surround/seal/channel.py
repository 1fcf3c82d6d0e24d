"""Town's end of the packet socket to a keeper, an init or a template: see `guest/town_guest/orders.py`."""

import array
import os
import socket
from collections.abc import Sequence

import msgspec
import trio

from protocol.records import Json
from town.surround.seal.guest.town_guest.orders import BYTES_MAX, DESCRIPTORS_MAX
from town.surround.seal.sandbox import SealRefused


class Channel:
    def __init__(self) -> None:
        ours, self.far_end = socket.socketpair(socket.AF_UNIX, socket.SOCK_SEQPACKET)
        ours.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, BYTES_MAX)
        self._socket = trio.socket.from_stdlib_socket(ours)
        self._turn = trio.Lock()

    def close(self) -> None:
        self._socket.close()
        self.far_end.close()

    async def send(self, order: Json, descriptors: Sequence[int] = ()) -> None:
        rights = [(socket.SOL_SOCKET, socket.SCM_RIGHTS, array.array("i", descriptors))]
        await self._socket.sendmsg([msgspec.json.encode(order)], rights if descriptors else [])

    async def receive(self) -> tuple[Json, list[int]]:
        """Raises `SealRefused` if the other end reports an error or has gone."""
        space = socket.CMSG_SPACE(4 * DESCRIPTORS_MAX)
        try:
            data, carried, _, _ = await self._socket.recvmsg(1 << 18, space, socket.MSG_CMSG_CLOEXEC)
        except ConnectionError:
            data, carried = b"", []
        message: Json = msgspec.json.decode(data) if data else {"error": "its process ended"}
        if "error" in message:
            raise SealRefused(message["error"])
        return message, [number for _, _, numbers in carried for number in array.array("i", numbers)]

    async def ask(self, order: Json) -> tuple[Json, list[int]]:
        """It is not cancellable, so that no answer is left for the next asker."""
        async with self._turn:
            with trio.CancelScope(shield=True):
                await self.send(order)
                return await self.receive()
        raise AssertionError  # Nothing cancels that scope.


def close_all(descriptors: Sequence[int]) -> None:
    for descriptor in descriptors:
        os.close(descriptor)
