"""The ring on other simulators: `python _lab_peers.py NAME SIZE HOPS` prints messages a second.

Neither signs, encodes or writes anything. It is a script, so that another interpreter can run it.
"""

import asyncio
import sys
import time

LATENCY_S = 0.1


def simloop_ring(size: int, hops: int) -> int:
    from simloop import SimLoop

    loop, received = SimLoop(seed=42), 0
    loop.net.set_defaults(latency=(LATENCY_S, LATENCY_S))

    class Relay(asyncio.DatagramProtocol):
        def __init__(self, number: int) -> None:
            self.next = (f"node-{(number + 1) % size}", 9000)

        def connection_made(self, transport: asyncio.BaseTransport) -> None:
            self.transport = transport

        def datagram_received(self, data: bytes, addr: object) -> None:
            nonlocal received
            received += 1
            if left := int(data):
                self.transport.sendto(b"%d" % (left - 1), self.next)

    async def node(number: int) -> None:
        transport, relay = await loop.create_datagram_endpoint(
            lambda: Relay(number), local_addr=("0.0.0.0", 9000)
        )
        await asyncio.sleep(1)
        transport.sendto(b"%d" % (hops - 1), relay.next)
        await asyncio.sleep(hops * LATENCY_S + 1)

    async def ring() -> None:
        hosts = [loop.net.host(f"node-{number}") for number in range(size)]
        await asyncio.gather(*(host.create_task(node(number)) for number, host in enumerate(hosts)))

    loop.run_until_complete(ring())
    return received


def simpy_ring(size: int, hops: int) -> int:
    import simpy

    env, received = simpy.Environment(), 0
    inboxes = [simpy.Store(env) for _ in range(size)]

    def node(number: int):
        nonlocal received
        following, left = inboxes[(number + 1) % size], hops
        while left:
            yield env.timeout(LATENCY_S)
            following.put(left - 1)
            left = yield inboxes[number].get()
            received += 1

    for number in range(size):
        env.process(node(number))
    env.run()
    return received


if __name__ == "__main__":
    name, size, hops = sys.argv[1], int(sys.argv[2]), int(sys.argv[3])
    __import__(name)
    started = time.perf_counter()
    count = {"simloop": simloop_ring, "simpy": simpy_ring}[name](size, hops)
    assert count == size * hops, count
    print(count / (time.perf_counter() - started))
