"""Actors against their peers. Only Town copies and validates each message, and gives it a deadline.

A handler that waits lets the event loop run once. Pykka's does nothing more, since each of its messages
is a switch of threads already. Across a WebSocket, both ends are in this process. Starting and stopping
is not timed.
"""

import asyncio
import gc
import subprocess
import sys
from collections.abc import Callable, Iterable
from functools import partial
from time import perf_counter

import msgspec
import trio
from trio_websocket import WebSocketRequest, serve_websocket

from actors import (
    Actor,
    Ref,
    Remote,
    WebSocketLink,
    expose,
    open_background,
    open_remote,
    open_supervisor,
    open_websocket_link,
)
from bench import _actor_peers as peers
from bench.measure import Figure, resident_bytes, side_by_side

Rates = dict[str, Callable[[], float]]


class Token(msgspec.Struct):
    hops_left: int


class Echo(Actor[Token, Token]):
    def __init__(self, waits: bool = False) -> None:
        self.waits = waits

    async def receive(self, token: Token) -> Token:
        if self.waits:
            await trio.lowlevel.checkpoint()
        return token


async def _rate_of_asks(echo: Ref[Token, Token] | Remote, count: int, in_flight: int) -> float:
    async def keep_asking() -> None:
        for number in range(count // in_flight):
            assert (await echo.ask(Token(number))).hops_left == number

    started = perf_counter()
    async with trio.open_nursery() as nursery:
        for _ in range(in_flight):
            nursery.start_soon(keep_asking)
    return count // in_flight * in_flight / (perf_counter() - started)


async def asks(count: int, waits: bool) -> float:
    async with open_supervisor() as supervisor:
        return await _rate_of_asks(await supervisor.spawn("echo", partial(Echo, waits)), count, 1)


async def websocket_asks(count: int, in_flight: int) -> float:
    async def serve(request: WebSocketRequest) -> None:
        await expose(echo, WebSocketLink(await request.accept()))

    async with open_supervisor() as supervisor, open_background() as nursery:
        echo = await supervisor.spawn("echo", Echo)
        server = await nursery.start(serve_websocket, serve, "127.0.0.1", 0, None)
        async with (
            open_websocket_link(f"ws://127.0.0.1:{server.port}") as link,
            open_remote(link, returns=Token) as remote,
        ):
            return await _rate_of_asks(remote, count, in_flight)


async def ring(size: int, hops: int, waits: bool) -> float:
    finished = trio.Event()

    class Relay(Actor[Token, None]):
        def __init__(self, successor: int) -> None:
            self.successor = successor

        async def receive(self, token: Token) -> None:
            if waits:
                await trio.lowlevel.checkpoint()
            if token.hops_left > 1:
                await relays[self.successor].tell(Token(token.hops_left - 1))
            else:
                finished.set()

    async with open_supervisor() as supervisor:
        relays = [await supervisor.spawn(str(n), partial(Relay, (n + 1) % size)) for n in range(size)]
        started = perf_counter()
        await relays[0].tell(Token(hops))
        await finished.wait()
        return hops / (perf_counter() - started)


async def idle_bytes(count: int) -> float:
    """Resident memory for each actor that has answered once and now waits."""

    class Idle(Actor[int, int]):
        async def receive(self, number: int) -> int:
            return number

    async with open_supervisor() as supervisor:
        before = resident_bytes()
        for number in range(count):
            await (await supervisor.spawn(f"idle-{number}", Idle)).ask(number)
        gc.collect()
        return (resident_bytes() - before) / count


def _asking(count: int, waits: bool) -> Rates:
    return {
        "Town": partial(trio.run, asks, count, waits),
        "Pykka": partial(peers.pykka_asks, count),
        "AutoGen core": lambda: asyncio.run(peers.autogen_asks(count // 10, waits)),
        "bare Trio channels": partial(trio.run, peers.channel_asks, count, waits),
    }


def _asking_afar(count: int, in_flight: int) -> Rates:
    return {
        "Town": partial(trio.run, websocket_asks, count, in_flight),
        "bare websockets": lambda: asyncio.run(peers.websockets_asks(count, in_flight)),
    }


def _telling(hops: int, waits: bool) -> Rates:
    return {"Town": partial(trio.run, ring, 2, hops, waits), "Pykka": partial(peers.pykka_ring, 2, hops)}


def run(quick: bool) -> Iterable[Figure]:
    count = 5000 if quick else 50_000
    for work, measures, factor, peer in (
        ("ask", _asking(count, False), 6, "Pykka"),
        ("ask, of a handler that waits", _asking(count, True), 4, "Pykka"),
        ("ask across a WebSocket, 1 in flight", _asking_afar(count // 10, 1), 2, "bare websockets"),
        ("ask across a WebSocket, 64 in flight", _asking_afar(count, 64), 2, "bare websockets"),
        ("tell, between handlers that wait", _telling(count, True), 4, "Pykka"),
        ("tell, between handlers that never wait", _telling(count, False), 2, "Pykka"),
    ):
        rates = side_by_side(1 if quick else 5, measures)
        town = rates.pop("Town")
        yield Figure(
            f"actors: {work}", "msg/s", town, rates, f"{factor}x {peer}", town >= factor * rates[peer]
        )

    count = 10_000 if quick else 100_000
    # A process of its own has no freed memory to hide the growth in.
    each = float(subprocess.check_output([sys.executable, "-m", __name__, str(count)]))
    yield Figure(f"{count:,} idle actors", "bytes each", each, target="at most 4 kB", met=each <= 4000)


if __name__ == "__main__":
    print(trio.run(idle_bytes, int(sys.argv[1])))
