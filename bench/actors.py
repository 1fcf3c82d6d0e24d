"""Actors against Pykka and AutoGen core. Only Town encodes each message and gives it a deadline.

Each piece of work is a ring that tokens go round: two actors and one token are ping-pong, and many
tokens make deep queues. Starting and stopping the actors is not timed.
"""

import asyncio
import gc
import subprocess
import sys
import threading
import time
from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial

import msgspec
import trio

from actors import Actor, Ref, open_supervisor
from bench.measure import Figure, resident_bytes, side_by_side

# AutoGen is so much slower that it gets this share of the hops.
_AUTOGEN_SHARE = 20


class Token(msgspec.Struct):
    hops_left: int


@dataclass
class PlainToken:
    hops_left: int


def town_rate(size: int, tokens: int, hops: int) -> float:
    ring: list[Ref[Token, None]] = []
    finished = trio.Semaphore(0)

    class Relay(Actor[Token, None]):
        def __init__(self, successor: int) -> None:
            self.successor = successor

        async def receive(self, token: Token) -> None:
            if token.hops_left > 1:
                await ring[self.successor].tell(Token(token.hops_left - 1))
            else:
                finished.release()

    async def main() -> float:
        async with open_supervisor() as supervisor:
            for place in range(size):
                relay = partial(Relay, (place + 1) % size)
                ring.append(await supervisor.spawn(str(place), relay, mailbox_size=tokens + 1))
            started = time.perf_counter()
            for _ in range(tokens):
                await ring[0].tell(Token(hops))
            for _ in range(tokens):
                await finished.acquire()
            return tokens * hops / (time.perf_counter() - started)

    return trio.run(main)


def pykka_rate(size: int, tokens: int, hops: int) -> float:
    import pykka

    finished = threading.Semaphore(0)

    class Relay(pykka.ThreadingActor):
        def __init__(self, successor: int) -> None:
            super().__init__()
            self.successor = successor

        def on_receive(self, token: Token) -> None:
            if token.hops_left > 1:
                ring[self.successor].tell(Token(token.hops_left - 1))
            else:
                finished.release()

    ring = [Relay.start((place + 1) % size) for place in range(size)]
    try:
        started = time.perf_counter()
        for _ in range(tokens):
            ring[0].tell(Token(hops))
        for _ in range(tokens):
            finished.acquire()
        return tokens * hops / (time.perf_counter() - started)
    finally:
        pykka.ActorRegistry.stop_all()


def autogen_rate(size: int, tokens: int, hops: int) -> float:
    from autogen_core import BaseAgent, SingleThreadedAgentRuntime, TopicId, TypeSubscription

    topics = [TopicId("relay", str(place)) for place in range(size)]

    class Relay(BaseAgent):
        async def on_message_impl(self, message: PlainToken, ctx: object) -> None:
            if message.hops_left > 1:
                successor = topics[(int(self.id.key) + 1) % size]
                await self.publish_message(PlainToken(message.hops_left - 1), successor)

    async def main() -> float:
        runtime = SingleThreadedAgentRuntime()
        await Relay.register(runtime, "relay", lambda: Relay("relay"))
        await runtime.add_subscription(TypeSubscription("relay", "relay"))
        for topic in topics:
            await runtime.get("relay", topic.source, lazy=False)
        runtime.start()
        started = time.perf_counter()
        for _ in range(tokens):
            await runtime.publish_message(PlainToken(hops), topics[0])
        await runtime.stop_when_idle()
        return tokens * hops / (time.perf_counter() - started)

    return asyncio.run(main())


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


def run(quick: bool) -> Iterable[Figure]:
    messages = 20_000 if quick else 100_000
    for work, size, tokens, factor in (
        ("ping-pong", 2, 1, 2.0),
        ("ring of 1,000 actors", 1000, 1, 1.5),
        ("deep queues (1,000 messages in flight)", 2, 1000, 1.5),
    ):
        hops = messages // tokens
        rates = side_by_side(
            1 if quick else 3,
            {
                "Town": partial(town_rate, size, tokens, hops),
                "Pykka": partial(pykka_rate, size, tokens, hops),
                "AutoGen core": partial(autogen_rate, size, tokens, hops // _AUTOGEN_SHARE),
            },
        )
        town = rates.pop("Town")
        yield Figure(
            f"actors: {work}", "msg/s", town, rates, f"{factor:g}x Pykka", town >= factor * rates["Pykka"]
        )

    count = 10_000 if quick else 100_000
    # A process of its own has no freed memory to hide the growth in.
    each = float(subprocess.check_output([sys.executable, "-m", __name__, str(count)]))
    yield Figure(f"{count:,} idle actors", "bytes each", each, target="at most 4 kB", met=each <= 4000)


if __name__ == "__main__":
    print(trio.run(idle_bytes, int(sys.argv[1])))
