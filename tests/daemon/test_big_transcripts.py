"""Transcripts that are larger than a frame, or would keep the daemon's thread to themselves."""

import pytest
import trio

from protocol.transcripts import Policy
from tests.tasks.nodes import open_node, refused
from town import connect_tasks
from town.service import transcript_reader


def transcript(exhibits):
    return {"atp_version": "0.1.0", "exhibits": exhibits, "stipulations": {}, "lines": ["a line"]}


async def test_an_export_larger_than_a_frame_can_be_imported_and_is_not_parsed_in_the_daemon(monkeypatch):
    monkeypatch.setattr(transcript_reader, "read_transcript", pytest.fail)
    exhibits = {f"u{number}": str(number % 10) * 900_000 for number in range(20)}
    async with open_node(runs_tasks=False) as node:
        url, key = await node.listen(), (await node.issue()).key
        async with connect_tasks(url, key) as town:
            assert (await town.inherit("a", transcript(exhibits))).added == 20
            exported = await town.export("a")
            admitted = await town.inherit("b", exported)
            assert (admitted.added, admitted.unsigned) == (20, [*exhibits])
            assert (await town.export("b")).exhibits == exhibits
            with refused("transcript_refused"):
                await town.inherit("c", exported, Policy(require_signed=True))


async def test_a_transcript_in_parts_is_taken_whole_or_refused_whole(monkeypatch):
    monkeypatch.setattr(transcript_reader, "_PART_FACTS_MAX", 2)
    small, large = (transcript({f"u{number}": "x" * 1000 for number in range(count)}) for count in (5, 40))
    async with open_node(runs_tasks=False, limits={"stored_bytes": 30_000}) as node:
        town = await node.tenant()
        for take, read in [(town.inherit, town.export), (town.merge, town.pool_transcript)]:
            assert [(await take("a", small)).added for _ in range(2)] == [5, 0]
            with refused("quota_exceeded"):
                await take("a", large)
            held = await read("a")
            assert (held.exhibits, held.lines) == (small["exhibits"], small["lines"])


async def test_a_caller_with_no_key_is_refused_before_its_upload():
    async with open_node(runs_tasks=False) as node:
        port = int((await node.listen()).rpartition(":")[2])
        async with await trio.open_tcp_stream("127.0.0.1", port) as stream:
            await stream.send_all(
                b"POST /v1/agents/inherit HTTP/1.1\r\nHost: localhost\r\nContent-Length: 200000000\r\n\r\n"
            )
            with trio.fail_after(30):
                assert (await stream.receive_some()).startswith(b"HTTP/1.1 401")
