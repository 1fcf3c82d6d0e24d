"""The same operations over REST, WebSockets, A2A and MCP."""

import json
import re

import pytest
import trio
from mcp import Client
from mcp.client.streamable_http import streamable_http_client

from protocol.operations import OPERATIONS, tasks
from protocol.tasks import RunTask
from tests.peers import run_client
from tests.tasks.nodes import ADD, LOAD, Fetcher, open_node, refused, until, web
from town import connect_tasks

VALUE_IT = {
    "agent": "scout",
    "task_id": "t1",
    "fn_name": "value_it",
    "arg_names": ["company"],
    "args": ["Acme Corp"],
    "kind": "valuation",
}
TOOLS = {
    f"atp_{name}"
    for name in (
        "run_task",
        "export_transcript",
        "import_transcript",
        "claim_task",
        "complete_task",
        "merge_transcript",
        "pool_transcript",
        "savings",
        "verify_transcript",
        "usage",
        *("renew_task", "release_task", "fail_task", "add_tasks", "next_task", "retry_tasks", "work_pool"),
        *("pool_status", "pool_progress", "pool_facts", "list_pools", "delete_pool", "configure_pool"),
        *("invalidate", "invite", "join_pool", "dismiss", "list_agents", "read_agent", "forget"),
    )
}


@pytest.mark.parametrize("wire", ["ws", "http"])
async def test_the_python_client_has_every_operation_on_either_wire(wire):
    async with open_node(Fetcher()) as node:
        url, name = await node.listen(), "scout é?#%"
        async with connect_tasks(url, (await node.issue()).key, wire) as town:
            assert (await town.run(name, "get", ["abc"], source=LOAD)).conf == 7
            transcript = await town.export(name)
            assert (await town.verify(transcript))["abc"].status == "ok"
            assert (
                (await town.inherit("writer", transcript)).added
                == (await town.merge("p", transcript)).added
                == 1
            )
            assert (await town.pool_transcript("p")).exhibits == transcript.exhibits
            fence = (await town.claim("p", "t", name, 60)).fence
            assert (await town.renew("p", "t", name, fence, 90)).state == "claimed"
            assert (await town.release("p", "t", name, fence)).state == "open"
            await town.claim("p", "t", name)
            await town.complete("p", "t", name, result={"n": 3})
            assert (await town.pool_status("p")).tasks["t"].result == {"n": 3}
            assert (await town.savings(transcript)).prose_tokens > 0
            assert (await town.usage()).tasks == 1
            with refused("task_failed") as caught:
                await town.run(name, "get", ["missing"])
            assert (caught.value.fields["class"], caught.value.fields["line"]) == ("runtime", 2)
        with refused("unauthorized"):
            async with connect_tasks(url, "atp_wrong", wire) as town:
                await town.usage()


async def test_on_one_connection_a_slow_task_holds_up_no_other_agent():
    fetch = Fetcher()
    fetch.gate = trio.Event()
    async with open_node(fetch) as node, connect_tasks(await node.listen(), (await node.issue()).key) as town:
        slow, quick = [], []

        async def run(results, *task, **more):
            results.append((await town.run(*task, timeout_s=60, **more)).value)

        async with trio.open_nursery() as nursery:
            nursery.start_soon(lambda: run(slow, "slow", "get", ["x"], source=LOAD))
            nursery.start_soon(lambda: run(quick, "quick", "add", [1, 2], source=ADD))
            await until(lambda: quick)
            assert not slow
            fetch.gate.set()
        many = [RunTask("add", f"a{n % 3}", args=[n, 1 if n != 7 else ""], source=ADD) for n in range(1500)]
        answers = await town.client.call_many(tasks.RUN_TASK, [*many, RunTask("")])
        assert [answers.pop().code, answers.pop(7).code] == ["invalid_request", "task_failed"]
        assert [it.value for it in answers] == [n + 1 for n in range(1500) if n != 7]
        assert (await town.usage()).tasks == 1502


async def test_rest_answers_bad_requests_with_their_status():
    deep, past_any_stack = (b"[" * depth + b"]" * depth for depth in (500, 500_000))
    async with open_node() as node:
        url, key = await node.listen(), (await node.issue()).key
        async with web(url, key) as http, web(url) as stranger:
            for path, body, status, code in [
                ("tasks/run", b"{", 422, "invalid_request"),
                ("tasks/run", b'{"agent": "a"}', 422, "invalid_request"),
                ("tasks/run", b'{"fn_name": "f", "agent": "a/b"}', 422, "invalid_request"),
                ("tasks/run", b'{"fn_name": "f", "args": [NaN]}', 422, "invalid_json_value"),
                ("tasks/run", b'{"fn_name": "f", "timeout_s": 0}', 422, "invalid_request"),
                ("tasks/run", b'{"fn_name": "a b", "kind": "constant"}', 422, "task_failed"),
                ("tasks/run", b" " * (2 << 20), 413, "too_large"),
                ("savings", b'{"transcript": []}', 422, "invalid_transcript"),
                ("savings", b'{"transcript": {"lines": [], "lines": []}}', 422, "invalid_transcript"),
                ("savings", b'{"transcript": {"exhibits": {"a": %b}}}' % deep, 422, "invalid_transcript"),
                ("savings", b'{"transcript": %b}' % past_any_stack, 422, "invalid_json_value"),
                ("tasks/complete", b'{"pool_id": "p", "task_id": "t", "agent": "a"}', 409, "not_claimed"),
            ]:
                answer = await http.post(f"/v1/{path}", content=body)
                assert (answer.status_code, answer.headers["X-Town-Error"]) == (status, code), body[:60]
            for operation in OPERATIONS.values():
                if operation.route and operation.route.path.startswith("/v1/"):
                    path = re.sub("{.*}", "x", operation.route.path)
                    answer = await stranger.request(operation.route.method, path, content=b"{}")
                    assert (answer.status_code, answer.headers["WWW-Authenticate"]) == (401, "Bearer"), path


async def test_a2a_runs_a_task_in_both_versions_and_needs_a_key():
    def call(method, part, **message):
        return {
            "jsonrpc": "2.0",
            "id": "1",
            "method": method,
            "params": {"message": {"parts": [part], **message}},
        }

    async with open_node() as node:
        url, key = await node.listen(), (await node.issue()).key
        async with web(url, key) as http, web(url) as stranger:
            card = (await stranger.get("/.well-known/agent-card.json")).json()
            old = call("message/send", {"kind": "data", "data": VALUE_IT})
            assert (await stranger.post(card["url"], json=old)).status_code == 401
            done = (await http.post(card["url"], json=old)).json()["result"]
            new = call("SendMessage", {"text": json.dumps(VALUE_IT)}, messageId="m", role="ROLE_USER")
            again = (await http.post("/a2a", json=new, headers={"A2A-Version": "1.0"})).json()["result"][
                "task"
            ]
            assert [it["artifacts"][0]["parts"][0]["data"]["llm_calls"] for it in (done, again)] == [1, 0]
            for data, state in (("hello", "rejected"), ({}, "rejected"), ({"fn_name": "f"}, "failed")):
                answer = await http.post(
                    "/a2a", json=call("message/send", {"kind": "text", "text": json.dumps(data)})
                )
                assert answer.json()["result"]["status"]["state"] == state
            assert (await http.get("/v1/usage")).json()["tasks"] == 3


async def test_the_official_a2a_client_runs_a_task(monkeypatch):
    async with open_node() as node:
        monkeypatch.setenv("TOWN_API_KEY", (await node.issue()).key)
        arguments = "a2a-1", "client_tasks.py", await node.listen(), json.dumps(VALUE_IT)
        result = json.loads(await trio.to_thread.run_sync(run_client, *arguments))
    assert (round(result["value"]), result["conf"], result["llm_calls"]) == (1000, 8, 1)


async def test_the_daemon_serves_its_tools_to_the_official_mcp_client():
    async with open_node() as node:
        url, key = await node.listen(), (await node.issue()).key
        async with web(url) as http, Client(streamable_http_client(f"{url}/mcp", http_client=http)) as mcp:

            async def use(tool, **arguments):
                result = await mcp.call_tool(f"atp_{tool}", arguments | {"api_key": key})
                assert not result.is_error, result.content
                return result.structured_content

            assert {tool.name for tool in (await mcp.list_tools()).tools} == TOOLS
            assert (await use("run_task", **VALUE_IT))["conf"] == 8
            transcript = await use("export_transcript", agent="scout")
            assert (await use("verify_transcript", transcript=transcript))["result"]["Acme Corp"][
                "status"
            ] == "ok"
            assert (await use("import_transcript", agent="writer", transcript=transcript))["added"] == 2
            assert (await use("merge_transcript", pool_id="p", transcript=transcript))["added"] == 2
            assert await use("pool_transcript", pool_id="p") == transcript
            assert (await use("claim_task", pool_id="p", task_id="t", agent="a"))["won"]
            assert (await use("complete_task", pool_id="p", task_id="t", agent="a"))["state"] == "done"
            assert (await use("savings", transcript=transcript))["estimate"]
            assert (await use("usage"))["llm_calls"] == 1
            assert (await mcp.call_tool("atp_usage", {})).is_error

            await use("add_tasks", pool_id="job", tasks=[{"task_id": "mine"}])
            for ending, more in (("release_task", {}), ("fail_task", {"error": "no", "retry": False})):
                task = (await use("next_task", pool_id="job", agent="a"))["task"]
                held = {"pool_id": "job", "agent": "a", "task_id": task["task_id"], "fence": task["fence"]}
                await use("renew_task", **held, lease_s=60)
                await use(ending, **held, **more)
            assert (await use("retry_tasks", pool_id="job"))["retried"] == 1
            worked = await use("work_pool", pool_id="job", agent="a")
            assert (worked["finished"], worked["without_function"]) == (False, 1)
            function = {"fn_name": "add", "source": ADD}
            await use(
                "add_tasks", pool_id="job", tasks=[{"task_id": "mine", "args": [1, 2]}], function=function
            )
            assert (await use("work_pool", pool_id="job", agent="a"))["finished"]
            assert (await use("pool_progress", pool_id="job"))["done"] == 1
            assert (await use("pool_status", pool_id="job", limit=5))["tasks"]["mine"]["result"] == 3


async def test_the_docs_page_lists_every_route_and_loads_nothing_else():
    async with open_node() as node, web(await node.listen()) as http:
        page = await http.get("/docs")
    assert page.headers["Content-Security-Policy"].startswith("default-src 'none'")
    assert not re.search(r"\bsrc=|<link|https?://", page.text)
    routed = {operation.name for operation in OPERATIONS.values() if operation.route}
    assert set(re.findall(r'<details id="(\w+)"', page.text)) >= routed
