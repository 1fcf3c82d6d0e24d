"""A primary that is replaced by its replica, under a node that keeps running."""

from contextlib import suppress
from functools import partial

import pytest
import trio

from actors import open_background
from protocol.refusals import Refused
from tests.stores.nodes import TEXTS, open_node, until
from tests.stores.servers import NotInstalled, reserved_port, start_server
from tests.stores.test_refusals import refusal_of
from tests.support import missing
from town.coordinator.stores import StoreError, open_store
from town.coordinator.stores.address import parse_address


@pytest.fixture
def pair(request):
    try:
        with start_server(request.param) as primary, start_server(request.param, primary) as replica:
            yield primary, replica
    except NotInstalled as error:
        missing(str(error))


async def patiently(call):
    with trio.fail_after(60):
        while True:
            with suppress(Refused, StoreError):
                return await call()
            await trio.sleep(0.05)


async def relay(target, client):
    """As a DNS name does: new connections go to the current target, and open ones stay."""

    async def pump(source, sink):
        with suppress(trio.BrokenResourceError, trio.ClosedResourceError):
            async for data in source:
                await sink.send_all(data)
        nursery.cancel_scope.cancel()

    async with (
        await trio.open_tcp_stream("127.0.0.1", target[0].port) as server,
        trio.open_nursery() as nursery,
    ):
        nursery.start_soon(pump, client, server)
        nursery.start_soon(pump, server, client)


@pytest.mark.parametrize("pair", ["redis"], indirect=True)
async def test_a_node_follows_a_redis_failover_and_is_not_ready_meanwhile(pair):
    old, new = pair
    await until(lambda: new.command("INFO", "replication")["master_link_status"] == "up")
    async with open_background() as nursery:
        target = [old]
        (front,) = await nursery.start(partial(trio.serve_tcp, partial(relay, target), 0, host="127.0.0.1"))
        async with open_node(old.url().replace(f":{old.port}", f":{front.socket.getsockname()[1]}")) as node:
            await node.add("before")
            await node.store.probe()
            old.command("FAILOVER")
            await until(lambda: (old.command("ROLE")[0], new.command("ROLE")[0]) == ("slave", "master"))
            with pytest.raises(StoreError):
                await node.store.probe()
            target[0] = new
            await patiently(node.store.probe)
            await patiently(lambda: node.add("after"))
            assert await node.ask(TEXTS) == ["before", "after"]


@pytest.mark.parametrize("pair", ["postgres"], indirect=True)
async def test_a_node_with_two_hosts_follows_postgres_from_a_hung_primary_to_its_standby(pair):
    old, new = pair
    url = old.url(timeout=2)
    async with open_node(url.replace(f":{old.port}", f":{new.port},127.0.0.1:{old.port}")) as node:
        await node.add("before")
        written = old.command("SELECT pg_current_wal_lsn()")
        await until(lambda: new.command(f"SELECT pg_last_wal_replay_lsn() >= '{written}'") == "t")
        standby = url.replace(f":{old.port}", f":{new.port}")
        assert "read-only" in await refusal_of(standby)
        async with open_store(standby, create=False) as store:
            assert await store.heads() == {"notebook/a": 1}
        with old.paused():
            new.command("SELECT pg_promote()")
            await patiently(node.store.probe)
            assert await patiently(lambda: node.add("after")) == 2
            assert await node.ask(TEXTS) == ["before", "after"]


def test_each_host_of_a_url_is_kept_and_no_secret_is_shown():
    address = parse_address("postgresql://me:p%2Cw@a.test:1,[::1]:2,c.test/town?sslmode=require&timeout=3")
    assert address.shown == "postgresql://a.test:1,[::1]:2,c.test/town"
    assert address.target_of_each_host() == [
        f"postgresql://me:p%2Cw@{host}/town?sslmode=require" for host in ("a.test:1", "[::1]:2", "c.test")
    ]
    assert "c.test" not in address.withhold("c.test is down")


async def test_a_redis_url_takes_one_host():
    with reserved_port() as port:
        assert "takes one host" in await refusal_of(f"redis://127.0.0.1:{port},127.0.0.1:{port}/0")
