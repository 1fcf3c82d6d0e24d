"""The generic server, as the official client sees it."""

import json
from contextlib import asynccontextmanager

import httpx2
import jsonschema
import pytest
import trio
from mcp import Client, MCPError
from mcp.client.streamable_http import streamable_http_client
from msgspec import Struct
from quart_trio import QuartTrio

from actors import open_background
from protocol.operations import OPERATIONS, Access, Nothing, Operation
from protocol.refusals import Refused
from town.base.serving.hosting import listen, serve_app
from town.server.mcp import mounted, tool_server


class Tree(Struct):
    size: int
    children: "list[Tree]" = []


GROW = Operation("grow", "Add one.", Tree, Tree, tool="grow_tree", request_bytes_max=1000)
WHO = Operation("who", "Say the key.", Nothing, str | None, tool="who_am_i")
HIDDEN = Operation("hidden", "Not a tool.", Nothing, None)
MODES = pytest.mark.parametrize("mode", ["auto", "legacy"])


async def perform(operation, request, key):
    if operation is WHO:
        return key or None
    if request.size == 0:
        raise Refused("stale_fence", message_id="m-1")
    if request.size < 0:
        raise ValueError("a private detail")
    return Tree(request.size + 1, request.children)


@asynccontextmanager
async def mounting(call=perform):
    app = QuartTrio("beside")
    app.get("/health")(lambda: "ok")
    server = tool_server("test", [GROW, WHO, HIDDEN], call, key_argument="api_key")
    listener = listen("127.0.0.1", 0)
    async with mounted(server, app) as both, open_background() as nursery:
        await nursery.start(serve_app, both, listener)
        yield listener.url


@MODES
async def test_tools_follow_the_table(mode):
    async with mounting() as url, Client(f"{url}/mcp", mode=mode) as client:
        assert [tool.name for tool in (await client.list_tools()).tools] == ["grow_tree", "who_am_i"]
        result = await client.call_tool("grow_tree", {"size": 1, "children": [{"size": 7}]})
        with pytest.raises(MCPError, match="unknown tool"):
            await client.call_tool("hidden")
    grown = {"size": 2, "children": [{"size": 7, "children": []}]}
    assert result.structured_content == json.loads(result.content[0].text) == grown


@pytest.mark.parametrize(
    ("arguments", "code", "reason"),
    [
        ({}, "invalid_request", "size"),
        ({"size": "1"}, "invalid_request", "size"),
        ({"size": 1, "childern": []}, "invalid_request", 'Did you mean "children"?'),
        ({"size": 1, "children": [{"size": 1}] * 100}, "too_large", "1,000 bytes"),
        ({"size": 0}, "stale_fence", "fence"),
        ({"size": -1}, "internal_error", "The town failed"),
    ],
)
async def test_a_refusal_is_an_error_that_a_model_can_read(arguments, code, reason):
    async with Client(tool_server("test", [GROW], perform)) as client:
        result = await client.call_tool("grow_tree", arguments)
    error = json.loads(result.content[0].text)["error"]
    assert (result.is_error, error["code"]) == (True, code)
    assert reason in error["reason"]


@MODES
async def test_the_key_is_an_argument_or_a_bearer_token(mode):
    async with mounting() as url, httpx2.AsyncClient(trust_env=False) as http:
        async with Client(streamable_http_client(f"{url}/mcp/", http_client=http), mode=mode) as client:

            async def key(**arguments):
                return (await client.call_tool("who_am_i", arguments)).structured_content["result"]

            assert await key() is None
            http.headers["Authorization"] = "Bearer from-header"
            assert [await key(), await key(api_key="from-argument")] == ["from-header", "from-argument"]
        assert (await http.get(f"{url}/health")).text == "ok"
        foreign = await http.post(f"{url}/mcp", json={}, headers={"Origin": "http://127.0.0.1:1"})
        assert foreign.status_code == 403


async def test_a_cancelled_call_stops():
    started, stopped = trio.Event(), trio.Event()

    async def wait(*_):
        started.set()
        try:
            await trio.sleep_forever()
        finally:
            stopped.set()

    async with mounting(wait) as url, Client(f"{url}/mcp") as client:
        async with open_background() as nursery:
            nursery.start_soon(client.call_tool, "who_am_i")
            await started.wait()
        await stopped.wait()


async def test_every_tool_of_the_table_has_valid_schemas_and_none_is_an_admins():
    async with Client(tool_server("town", OPERATIONS.values(), perform), mode="legacy") as client:
        tools = (await client.list_tools()).tools
    rows = {row.tool: row for row in OPERATIONS.values() if row.tool}
    assert [tool.name for tool in tools] == list(rows)
    assert not {row.access for row in rows.values()} & {Access.ADMIN, Access.INTERNAL}
    for schema in (schema for tool in tools for schema in (tool.input_schema, tool.output_schema)):
        jsonschema.Draft202012Validator.check_schema(schema)
        assert schema["type"] == "object"
