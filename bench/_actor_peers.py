"""The work of `bench.actors`, done by others. Each function gives messages a second."""

import asyncio
import itertools
import threading
from dataclasses import dataclass
from time import perf_counter

import msgspec
import trio


@dataclass
class Token:
    hops_left: int


def pykka_asks(count: int) -> float:
    import pykka

    class Echo(pykka.ThreadingActor):
        def on_receive(self, token: Token) -> Token:
            return token

    echo = Echo.start()
    try:
        started = perf_counter()
        for number in range(count):
            assert echo.ask(Token(number), timeout=60).hops_left == number
        return count / (perf_counter() - started)
    finally:
        echo.stop()


def pykka_ring(size: int, hops: int) -> float:
    import pykka

    finished = threading.Event()

    class Relay(pykka.ThreadingActor):
        def __init__(self, successor: int) -> None:
            super().__init__()
            self.successor = successor

        def on_receive(self, token: Token) -> None:
            if token.hops_left > 1:
                ring[self.successor].tell(Token(token.hops_left - 1))
            else:
                finished.set()

    ring = [Relay.start((place + 1) % size) for place in range(size)]
    try:
        started = perf_counter()
        ring[0].tell(Token(hops))
        finished.wait()
        return hops / (perf_counter() - started)
    finally:
        pykka.ActorRegistry.stop_all()


async def autogen_asks(count: int, waits: bool) -> float:
    from autogen_core import BaseAgent, SingleThreadedAgentRuntime

    class Echo(BaseAgent):
        async def on_message_impl(self, message: Token, ctx: object) -> Token:
            if waits:
                await asyncio.sleep(0)
            return message

    runtime = SingleThreadedAgentRuntime()
    await Echo.register(runtime, "echo", lambda: Echo("echo"))
    echo = await runtime.get("echo", lazy=False)
    runtime.start()
    started = perf_counter()
    for number in range(count):
        assert (await runtime.send_message(Token(number), echo)).hops_left == number
    rate = count / (perf_counter() - started)
    await runtime.stop()
    return rate


async def channel_asks(count: int, waits: bool) -> float:
    """What one would write on Trio with no actors at all."""
    ask, asked = trio.open_memory_channel[Token](1)
    answer, answered = trio.open_memory_channel[Token](1)

    async def echo() -> None:
        async for token in asked:
            if waits:
                await trio.lowlevel.checkpoint()
            answer.send_nowait(token)

    async with trio.open_nursery() as nursery, ask:
        nursery.start_soon(echo)
        started = perf_counter()
        for number in range(count):
            ask.send_nowait(Token(number))
            assert (await answered.receive()).hops_left == number
        return count / (perf_counter() - started)


async def websockets_asks(count: int, in_flight: int) -> float:
    """Numbered JSON requests on the `websockets` library, whose masking is in C."""
    from websockets.asyncio.client import connect
    from websockets.asyncio.server import ServerConnection, serve

    encode, decode = msgspec.json.encode, msgspec.json.Decoder(tuple[int, Token]).decode
    ids, open_asks = itertools.count(), dict[int, asyncio.Future[Token]]()

    async def echo(connection: ServerConnection) -> None:
        async for frame in connection:
            await connection.send(encode(decode(frame)), text=True)

    async def read() -> None:
        async for frame in client:
            ask_id, token = decode(frame)
            open_asks.pop(ask_id).set_result(token)

    async def keep_asking() -> None:
        for number in range(count // in_flight):
            answer = open_asks[ask_id := next(ids)] = asyncio.Future()
            await client.send(encode((ask_id, Token(number))), text=True)
            assert (await answer).hops_left == number

    async with serve(echo, "127.0.0.1", 0, compression=None) as server:
        url = f"ws://127.0.0.1:{server.sockets[0].getsockname()[1]}"
        async with connect(url, compression=None, proxy=None) as client:
            reading, started = asyncio.create_task(read()), perf_counter()
            await asyncio.gather(*(keep_asking() for _ in range(in_flight)))
            reading.cancel()
            return count // in_flight * in_flight / (perf_counter() - started)
