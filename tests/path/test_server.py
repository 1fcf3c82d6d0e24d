"""The A2A server as a host application mounts it, through our own client and as raw JSON."""

from contextlib import asynccontextmanager
from dataclasses import replace

import msgspec
import pytest
import trio
from quart_trio import QuartTrio

from actors import open_background
from protocol.a2a import rpc
from protocol.a2a.cards import Identity, Skill, card_problems
from protocol.a2a.values import VERSIONS, Part, output_of
from town.agents.a2a.client import Connection, RpcFailure, new_message
from town.agents.a2a.discovery import discover
from town.base.http import HttpFailure, exchange, new_client
from town.base.serving.hosting import listen, serve_app
from town.server.a2a import Denied, Endpoint, Handler, TaskBoard, Unfinished


class Clerk(Handler):
    identity = Identity("Clerk", "Obeys.", "1", [Skill("obey", "Obey", "Obeys.")], bearer_auth=True)

    def __init__(self):
        self.done, self.release = [], trio.Event()

    async def authenticate(self, headers):
        if "Authorization" not in headers:
            raise Denied(401, "Send a key.")
        return headers["Authorization"]

    async def perform(self, caller, message):
        text = message.parts[0].text
        if text == "wait":
            await self.release.wait()
        if text in ("refuse", "crash"):
            raise Unfinished("No.") if text == "refuse" else RuntimeError("private")
        self.done.append(text)
        return [Part(text=f"{caller}: {text}")]


@asynccontextmanager
async def mounted(version="1.0"):
    app, clerk, listener = QuartTrio(__name__), Clerk(), listen("127.0.0.1", 0)
    async with open_background() as nursery, new_client() as http:
        app.register_blueprint(Endpoint(TaskBoard(clerk, nursery), "/a2a").blueprint())
        await nursery.start(serve_app, app, listener)
        connection = Connection(http, trio.current_time() + 60, {"Authorization": "ann"})
        agent = await discover(connection, listener.url)
        assert list(card_problems(agent.card)) == []
        yield next(client for client in agent.clients if client.version == version), clerk


async def code_of(call):
    with pytest.raises(RpcFailure) as refusal:
        await call
    return refusal.value.code


@pytest.mark.parametrize("version", VERSIONS)
async def test_a_task_can_be_followed_or_canceled_and_is_done_once(version):
    async with mounted(version) as (client, clerk):
        message = new_message("wait")
        kept, dropped = (
            await client.send(message, wait=False),
            await client.send(new_message("wait"), wait=False),
        )
        for _ in range(2):
            assert (await client.cancel(dropped.id)).status.state == "canceled"
        async with client.subscribe(kept.id) as updates:
            assert (await anext(updates)).running
            clerk.release.set()
            artifact, status = [update async for update in updates]
        assert (artifact.artifact.parts, status.status.state) == ([Part(text="ann: wait")], "completed")
        assert (await client.send(message)).id == kept.id
        assert clerk.done == ["wait"]
        assert await code_of(client.cancel(kept.id)) == -32002
        assert await code_of(client.send(msgspec.structs.replace(message, parts=[Part(text="x")]))) == -32602


async def test_callers_see_only_their_own_tasks():
    async with mounted() as (ann, _):
        bob = replace(ann, connection=replace(ann.connection, headers={"Authorization": "bob"}))
        message = new_message("hi")
        hers = await ann.send(message)
        assert [await code_of(call(hers.id)) for call in (bob.get, bob.cancel)] == [-32001, -32001]
        assert (await bob.list_tasks()).tasks == []
        assert output_of(await bob.send(message)) == [Part(text="bob: hi")]
        with pytest.raises(HttpFailure, match="HTTP 401"):
            await replace(ann, connection=replace(ann.connection, headers={})).send(message)


async def test_a_refusal_is_explained_and_a_crash_is_not():
    async with mounted() as (client, _):
        refused, crashed = [await client.send(new_message(text)) for text in ("refuse", "crash")]
    assert (refused.status.state, output_of(refused)) == ("rejected", [Part(text="No.")])
    assert crashed.status.state == "failed"
    assert "private" not in output_of(crashed)[0].text


async def test_tasks_are_paged_and_the_oldest_are_forgotten(monkeypatch):
    monkeypatch.setattr("town.server.a2a.tasks.KEPT_MAX", 3)
    monkeypatch.setattr("town.server.a2a.methods._PAGE_SIZE", 2)
    async with mounted() as (client, _):
        ids = [(await client.send(new_message(str(n)))).id for n in range(5)]
        first = await client.list_tasks()
        second = await client.list_tasks(page_token=first.next_token)
    assert sorted(task.id for task in first.tasks + second.tasks) == sorted(ids[2:])
    assert (first.total, len(first.tasks), second.next_token) == (3, 2, "")


async def test_work_past_the_limit_is_turned_away(monkeypatch):
    monkeypatch.setattr("town.server.a2a.tasks.RUNNING_MAX", 1)
    async with mounted() as (client, _):
        await client.send(new_message("wait"), wait=False)
        with pytest.raises(HttpFailure, match="HTTP 503"):
            await client.send(new_message("hi"))


async def test_each_bad_call_gets_its_error_code():
    def call(method, params="{}"):
        return f'{{"jsonrpc": "2.0", "id": 1, "method": "{method}", "params": {params}}}'

    cases = [
        ("{", {}, -32700),
        ("[]", {}, -32600),
        ('{"id": 1, "method": "GetTask"}', {}, -32600),
        (" " * (1 << 20) + "{}", {}, -32600),
        (call("Nope"), {}, -32601),
        (call("GetTask", "[1]"), {}, -32602),
        (call("SendMessage", '{"message": {"parts": [{"text": "no id"}]}}'), {}, -32602),
        (call("ListTasks", '{"pageSize": 0}'), {}, -32602),
        (call("ListTasks", '{"statusTimestampAfter": "soon"}'), {}, -32602),
        (call("tasks/get", '{"id": "none"}'), {}, -32001),
        (call("CreateTaskPushNotificationConfig"), {}, -32003),
        (call("GetExtendedAgentCard"), {}, -32004),
        (call("GetTask"), {"Content-Type": "text/plain"}, -32005),
        (call("GetTask"), {"A2A-Version": "9.0"}, -32009),
    ]
    async with mounted() as (client, _):
        for body, headers, code in cases:
            async with replace(client, url=client.url + "/").post(body.encode(), headers) as stream:
                assert (await stream.read()).json()["error"]["code"] == code, body[-80:]


async def test_the_card_has_the_old_fields_only_for_old_readers():
    async with mounted() as (client, _):
        url = client.url.replace("/a2a", "/.well-known/agent-card.json")
        old, new = [
            (await exchange(client.connection.http, "GET", url, headers=headers, timeout_s=60)).json()
            for headers in ({}, {"A2A-Version": "1.0"})
        ]
    assert (old["url"], old["securitySchemes"]["bearer"]["type"]) == (client.url, "http")
    assert "url" not in new


async def test_an_old_style_call_needs_only_its_parts():
    call = msgspec.json.encode(rpc.request("1", "message/send", {"message": {"parts": [{"text": "a"}]}}))
    async with mounted("0.3") as (client, clerk):
        for _ in range(2):
            async with client.post(call) as stream:
                assert (await stream.read()).json()["result"]["status"]["state"] == "completed"
    assert clerk.done == ["a", "a"]
