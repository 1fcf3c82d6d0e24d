"""Other people's stacks as subjects of the Path, and their clients against our server."""

import json

import pytest
import trio

from protocol.a2a.values import Task, output_of
from tests.path.support import having, note, seller, walk, write
from tests.peers import AGENTS, run_client, serving_peer
from town.agents.a2a.client import Connection, new_message
from town.agents.a2a.discovery import discover
from town.base.http import new_client
from town.path.draft import draft_profile

QUOTE = {"quantity": 2, "total_cents": 3990}


@pytest.mark.parametrize("stack", AGENTS)
async def test_a_correct_quote_agent_passes_and_only_lacks_deduplication(tmp_path, stack):
    with serving_peer(stack) as peer:
        for profile in ("a2a-capability-fulfillment", "a2a-quote-intent"):
            assert (await walk(tmp_path, peer.url, profile)).result.verdict == "passed"
        resilience = await walk(tmp_path, peer.url, "a2a-resilience")
        await _stream_then_get(peer.url)
    # The cancel of this fasta2a agent does nothing, which shows only if it is answered before the task ends.
    excused = {"cancellation"} if stack == "fasta2a" else set()
    assert set(having(resilience, "failed")) <= excused
    assert note(resilience, "message_deduplication").startswith("With a risk")
    assert {"card_versions", "request_isolation", "bad_request_survival"} <= set(having(resilience, "passed"))


async def _stream_then_get(url):
    async with new_client() as http:
        client = (await discover(Connection(http, trio.current_time() + 60), url)).clients[0]
        async with client.stream(new_message("slowly")) as stream:
            first, *_, last = [update async for update in stream]
        assert isinstance(first, Task)
        assert last.status.state == "completed"
        assert output_of(await client.get(first.id))[0].text == "slowly"


async def test_an_echo_agent_is_told_to_bring_its_own_task_and_passes_it(tmp_path):
    own = write(tmp_path, "request: ping $nonce\nexpect:\n  pattern: ^ping $nonce$\n")
    with serving_peer("a2a-sdk 1") as peer:
        url = f"{peer.url}/echo"
        quoted = await walk(tmp_path, url)
        async with new_client() as http:
            card = (await discover(Connection(http, trio.current_time() + 60), url)).card
        drafted = await walk(tmp_path, url, write(tmp_path, draft_profile(card), "draft.yaml"))
        assert (await walk(tmp_path, url, own)).result.verdict == "passed"
        resilience = await walk(tmp_path, url, "a2a-resilience")
    assert f"town new path-profile --url {url}" in note(quoted, "semantic_result")
    assert (drafted.result.verdict, drafted.profile["request"]) == ("passed", "hi: there")
    untested = {"message_deduplication", "caller_disconnect", "cancellation", "calls_after_cancel"}
    assert untested <= set(having(resilience, "not_tested"))


async def test_the_official_1_0_client_sends_gets_lists_streams_and_cancels(monkeypatch):
    monkeypatch.setattr("town.server.a2a.seller.ENQUIRY_S", 600)
    async with seller() as url:
        said = await trio.to_thread.run_sync(run_client, "a2a-1", "client_sdk_1.py", url)
    assert json.loads(said) == {
        "quote": QUOTE,
        "listed": [True],
        "streamed": ["task", "artifact_update", "status_update"],
        "canceled": "TASK_STATE_CANCELED",
        "missing": "not found",
    }


async def test_the_official_0_3_client_sends_gets_streams_and_cancels(monkeypatch):
    monkeypatch.setattr("town.server.a2a.seller.ENQUIRY_S", 600)
    async with seller() as url:
        said = await trio.to_thread.run_sync(run_client, "a2a-0.3", "client_sdk_0_3.py", url)
    streamed = ["task", "artifact-update", "status-update"]
    assert json.loads(said) == {"quote": QUOTE, "streamed": streamed, "canceled": "canceled"}
