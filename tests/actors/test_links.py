"""The contract of every link, and of `tell` and `ask` across one."""

import json
import math
from contextlib import asynccontextmanager, suppress
from typing import Any

import pytest
import trio
import trio_websocket
from hypothesis import given
from hypothesis import strategies as st
from quart_trio import QuartTrio
from trio.testing import wait_all_tasks_blocked

from actors import (
    FRAME_BYTES_MAX,
    Actor,
    ActorCrashed,
    ActorStopped,
    BadMessage,
    DeadlineExceeded,
    FrameTooLarge,
    LinkClosed,
    StreamLink,
    WebSocketLink,
    channel_pair,
    expose,
    open_background,
    open_remote,
    open_supervisor,
    open_websocket_link,
    pack_frames,
)
from tests.actors.cast import Puppet
from town.base.serving.hosting import listen, serve_app
from town.server.websocket import AsgiLink


@asynccontextmanager
async def channel():
    yield channel_pair()


@asynccontextmanager
async def stream():
    near, far = (StreamLink(trio.SocketStream(end)) for end in trio.socket.socketpair())
    async with near, far:
        yield near, far


@asynccontextmanager
async def websocket():
    accepted, links = trio.open_memory_channel(1)

    async def accept(request):
        await accepted.send(WebSocketLink(await request.accept()))
        await trio.sleep_forever()

    listeners = await trio.open_tcp_listeners(0, host="127.0.0.1")
    server = trio_websocket.WebSocketServer(accept, listeners, max_message_size=FRAME_BYTES_MAX)
    async with open_background() as nursery:
        await nursery.start(server.run)
        async with open_websocket_link(f"ws://127.0.0.1:{server.port}") as near:
            yield near, await links.receive()
            nursery.cancel_scope.cancel()


@asynccontextmanager
async def daemon_socket():
    accepted, links = trio.open_memory_channel(1)
    app, listener = QuartTrio("test"), listen("127.0.0.1", 0)

    async def accept(scope, receive, send):
        if scope["type"] == "lifespan":
            await app(scope, receive, send)
            return
        await receive()
        await send({"type": "websocket.accept"})
        await accepted.send(AsgiLink(receive, send))
        await trio.sleep_forever()

    with listener.socket:
        async with open_background() as nursery:
            await nursery.start(serve_app, accept, listener)
            async with open_websocket_link(listener.url.replace("http", "ws")) as near:
                yield near, await links.receive()
                nursery.cancel_scope.cancel()


@pytest.fixture(params=[channel, stream, websocket, daemon_socket])
def pair(request):
    return request.param


# The daemon's end goes on reading after it has closed, until the peer answers.
reporting_the_close = pytest.mark.parametrize("pair", [channel, stream, websocket])


async def send_all(link, frames):
    for frame in frames:
        await link.send(frame)


async def test_frames_arrive_whole_and_in_order_both_ways(pair):
    frames = [b"", "é😀".encode(), b"x" * 300_000, *(b"%d" % number for number in range(100))]
    async with pair() as ends, trio.open_nursery() as nursery:
        for sender, receiver in (ends, ends[::-1]):
            nursery.start_soon(send_all, sender, frames)
            assert [await receiver.receive() for _ in frames] == frames


async def test_concurrent_senders_do_not_mix(pair):
    frames = [bytes([letter]) * 200_000 for letter in b"abcde"]
    async with pair() as (near, far), trio.open_nursery() as nursery:
        for frame in frames:
            nursery.start_soon(near.send, frame)
        assert sorted([await far.receive() for _ in frames]) == frames


async def test_a_frame_over_the_limit_is_refused_and_the_link_goes_on(pair):
    async with pair() as (near, far):
        with pytest.raises(FrameTooLarge):
            await near.send(bytes(FRAME_BYTES_MAX + 1))
        await near.send(b"small")
        assert await far.receive() == b"small"


async def test_a_reader_that_stalls_holds_the_sender_back(pair):
    sent = 0

    async def flood(link):
        nonlocal sent
        for sent in range(400):  # noqa: B007
            await link.send(b"x" * 250_000)

    async with pair() as (near, _), open_background() as nursery:
        nursery.start_soon(flood, near)
        await wait_all_tasks_blocked(0.05)
        assert sent < 399


@reporting_the_close
async def test_a_cancelled_send_never_delivers_part_of_a_frame(pair):
    frame = b"x" * 250_000
    async with pair() as (near, far):
        async with open_background() as nursery:
            nursery.start_soon(send_all, near, [frame] * 400)
            await wait_all_tasks_blocked(0.05)

        async def finish():
            with suppress(LinkClosed):
                await near.send(frame)
            await near.aclose()

        async with trio.open_nursery() as nursery:
            nursery.start_soon(finish)
            assert {received async for received in far} <= {frame}


async def test_a_cancelled_receive_loses_nothing(pair):
    async with pair() as (near, far):
        with trio.move_on_after(0.01):
            await far.receive()
        await near.send(b"late")
        assert await far.receive() == b"late"


@reporting_the_close
async def test_what_was_sent_before_a_close_arrives_and_then_both_ends_say_closed(pair):
    async def send_and_close(link):
        async with link:
            await send_all(link, [b"1", b"2", b"3"])

    async with pair() as (near, far):
        async with trio.open_nursery() as nursery:
            nursery.start_soon(send_and_close, near)
            assert [frame async for frame in far] == [b"1", b"2", b"3"]
        for end in (near, far):
            with pytest.raises(LinkClosed):
                await end.send(b"4")
            with pytest.raises(LinkClosed):
                await end.receive()


@asynccontextmanager
async def remote_puppet(pair, log=None, **limits):
    async with pair() as (near, far), open_supervisor(observer=lambda notice: None) as supervisor:
        puppet = await supervisor.spawn("puppet", lambda: Puppet(log), shutdown_s=0, **limits)
        async with open_background() as nursery:
            nursery.start_soon(expose, puppet, far)
            async with open_remote(near, returns=str) as remote:
                yield remote, puppet, far


async def test_remote_tells_and_asks_keep_their_order_through_a_full_mailbox(pair):
    log = []
    async with remote_puppet(pair, log, mailbox_size=1) as (remote, _, _), trio.open_nursery() as nursery:

        async def ask(order, task_status):
            task_status.started()
            assert await remote.ask(order) == order

        orders = [f"sleep 0.000{number:02}" for number in range(30)]
        for number, order in enumerate(orders):
            await (nursery.start(ask, order) if number % 3 else remote.tell(order))
    assert log[1:-1] == [f"did {order}" for order in orders]


async def test_a_remote_ask_fails_as_a_local_one_does(pair):
    async with remote_puppet(pair) as (remote, puppet, _):
        for bad in (5, object(), "x" * (1 << 20)):
            with pytest.raises(BadMessage):
                await remote.ask(bad)
        with pytest.raises(ActorCrashed, match="told to crash"):
            await remote.ask("crash")
        for timeout_s in (0, 0.01):
            with pytest.raises(DeadlineExceeded):
                await remote.ask("sleep 0.2", timeout_s=timeout_s)
        assert await remote.ask("still linked") == "still linked"
        await puppet.stop()
        with pytest.raises(ActorStopped):
            await remote.ask("gone")


async def test_more_remote_asks_than_may_be_open_each_get_their_own_answer(pair):
    async def ask(order):
        assert await remote.ask(order) == order

    async with remote_puppet(pair, mailbox_size=2000) as (remote, _, _), trio.open_nursery() as nursery:
        await remote.tell("sleep 0.05")
        for number in range(1500):
            nursery.start_soon(ask, f"{number:0100}")


async def test_a_stuck_actor_holds_remote_senders_back():
    sent = 0

    async def flood():
        nonlocal sent
        for _ in range(1000):
            await remote.tell("x" * 50_000)
            sent += 1

    near, far = channel_pair()
    async with open_supervisor() as supervisor, open_background() as nursery, open_remote(near) as remote:
        puppet = await supervisor.spawn("puppet", Puppet, mailbox_size=1, shutdown_s=0)
        await puppet.tell("sleep 20")
        nursery.start_soon(expose, puppet, far)
        nursery.start_soon(flood)
        await wait_all_tasks_blocked()
        assert 0 < sent < 40
        with pytest.raises(DeadlineExceeded):
            await remote.ask("no room", timeout_s=0.01)
        nursery.cancel_scope.cancel()


async def test_a_broken_link_leaves_no_asker_waiting(pair):
    async with remote_puppet(pair) as (remote, _, far), open_background() as nursery:

        async def cut():
            await wait_all_tasks_blocked(0.02)
            await far.aclose()

        nursery.start_soon(cut)
        with pytest.raises(ActorCrashed, match="link closed"):
            await remote.ask("sleep 600")
        with pytest.raises(ActorStopped):
            await remote.tell("more")


async def tell_each(link, messages, **options):
    """Each gets a frame of its own, while the link takes them."""
    async with open_remote(link, **options) as remote:
        for message in messages:
            await remote.tell(message)
            await wait_all_tasks_blocked()


async def test_the_end_of_the_block_waits_for_tells_that_a_slow_actor_holds_back(autojump_clock):
    log, (near, far) = [], channel_pair(0)
    async with open_supervisor() as supervisor, open_background() as nursery:
        puppet = await supervisor.spawn("puppet", lambda: Puppet(log), mailbox_size=1)
        nursery.start_soon(expose, puppet, far)
        await tell_each(near, orders := ["sleep 14", *map(str, range(20))])
    assert log[1:-1] == [f"did {order}" for order in orders]


async def test_tells_to_a_silent_peer_are_counted_in_an_error(autojump_clock):
    near, _far = channel_pair(2)
    with pytest.raises(DeadlineExceeded, match="7 s; of 5 tells, 3 were not sent and 2 more may be lost"):
        await tell_each(near, range(5), flush_s=7)
    assert trio.current_time() == 7


async def test_a_cancelled_block_does_not_wait_for_its_tells(autojump_clock):
    near, _far = channel_pair(0)
    with trio.move_on_after(1):
        await tell_each(near, ["unread"])
    assert trio.current_time() == 1


@reporting_the_close
async def test_a_link_that_closes_is_an_error_only_for_tells_that_no_answer_followed(pair):
    async with remote_puppet(pair) as (remote, _, far):
        await remote.tell("first")
        await remote.ask("second")
        await far.aclose()
    async with pair() as (near, far), open_supervisor() as supervisor, open_background() as nursery:
        nursery.start_soon(expose, puppet := await supervisor.spawn("puppet", Puppet), far)
        await puppet.stop()
        with pytest.raises((ActorStopped, ActorCrashed), match="of 1 tells"):
            await tell_each(near, ["too late"])


async def test_a_mistyped_tell_is_reported_and_those_after_it_are_handled(pair, caplog):
    log = []
    async with pair() as (near, far), open_supervisor() as supervisor, open_background() as nursery:
        nursery.start_soon(expose, await supervisor.spawn("puppet", lambda: Puppet(log)), far)
        with pytest.raises(BadMessage, match="refused 2 of 4 tells: Expected `str`, got `int`"):
            await tell_each(near, ["before", 42, None, "after"])
    assert log[1:-1] == ["did before", "did after"]
    assert caplog.text.count("refused a tell") == 1


@pytest.mark.parametrize(
    ("sent", "kind", "untyped"),
    [
        (b"ab", bytes, "YWI="),
        ({1: 2}, dict[int, int], {"1": 2}),
        (math.inf, float, None),
        (math.nan, float, None),
    ],
)
async def test_what_json_lacks_crosses_a_link_as_the_reference_says(sent, kind, untyped):
    async def echoed(kind):
        class Echo(Actor[kind, kind]):
            async def receive(self, message):
                return message

        near, far = channel_pair()
        async with open_supervisor() as supervisor, open_background() as nursery:
            nursery.start_soon(expose, await supervisor.spawn("echo", Echo), far)
            async with open_remote(near, returns=kind) as remote:
                return await remote.ask(sent)

    assert await echoed(Any) == untyped
    if kind is float:
        assert await echoed(float | None) is None
        with pytest.raises(BadMessage):
            await echoed(float)
    else:
        assert await echoed(kind) == sent


async def test_a_peer_that_sends_nonsense_loses_its_link_and_the_actor_lives(pair):
    async with pair() as (near, far), open_supervisor() as supervisor, open_background() as nursery:
        puppet = await supervisor.spawn("puppet", Puppet)
        nursery.start_soon(expose, puppet, far)
        await near.send(b"{not json")
        assert [frame async for frame in near] == []
        assert await puppet.ask("alive") == "alive"


async def test_dialling_a_port_that_does_not_listen_says_so():
    with trio.socket.socket() as reserved:
        await reserved.bind(("127.0.0.1", 0))
        with pytest.raises(LinkClosed, match="could not connect"):
            async with open_websocket_link(f"ws://127.0.0.1:{reserved.getsockname()[1]}"):
                pass


@given(st.lists(st.integers(0, 10**8)), st.integers(11, 60))
def test_packed_frames_hold_every_envelope_within_the_limit(numbers, limit):
    frames = list(pack_frames(numbers, limit))
    assert all(len(frame) <= limit for frame in frames)
    assert [number for frame in frames for number in json.loads(frame)] == numbers
