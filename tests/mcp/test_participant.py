"""`town mcp serve`, played by the official client against a real daemon."""

import json
import os
import signal
import subprocess

import pytest
import trio
from mcp import Client, StdioServerParameters
from mcp.client.streamable_http import streamable_http_client

from actors import open_background
from tests.models.runs import open_run
from tests.support import TOWN
from town.agents.ticket import Ticket
from town.base.errors import InputError
from town.base.http import new_client
from town.server.mcp.participant import open_participant

TOOLS = {"describe_run", "list_participants", "send_message", "wait_for_work", "claim_message"}
TOOLS |= {"renew_lease", "ack_message"}


async def sell(client):
    async def use(tool, **arguments):
        result = await client.call_tool(tool, arguments)
        assert not result.is_error, result
        return result.structured_content

    assert {tool.name for tool in (await client.list_tools()).tools} == TOOLS
    seat = await use("describe_run")
    assert (seat["name"], seat["run"]["task"]["sku"]) == ("seller", "widget")
    assert "quote_response" in seat["instructions"]
    assert "ses-" not in json.dumps(seat)
    assert await use("wait_for_work", wait=5) == {"hint": True}
    claim = (await use("claim_message"))["result"]
    body = {"request_id": claim["message_id"], "total_cents": 3990}
    await use("send_message", message_id="r-1", to=claim["from"], kind="quote_response", body=body)
    stale = await client.call_tool(
        "ack_message", {"message_id": "q-1", "fence": "old", "status": "processed"}
    )
    assert (stale.is_error, json.loads(stale.content[0].text)["error"]["code"]) == (True, "stale_fence")
    await use(
        "ack_message", message_id="q-1", fence=claim["fence"], status="processed", note={"applied": True}
    )
    assert await use("claim_message") == {"result": None}


async def start(nursery, ticket, *words):
    options = {"env": os.environ | ticket.environment(), "stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    command = [*TOWN, "mcp", "serve", *words]
    return await nursery.start(
        lambda task_status: trio.run_process(command, task_status=task_status, **options)
    )


async def test_an_old_host_plays_the_seller_over_stdio(tmp_path):
    async with open_run(tmp_path, fault="lost_ack") as run:
        await run.send_request()
        ticket = run.tickets["seller"]
        words = ["--url", ticket.url, "--run", ticket.run_id, "--name", "seller", "--token", ticket.token]
        command = StdioServerParameters(command=TOWN[0], args=[*TOWN[1:], "mcp", "serve", *words])
        async with Client(command, mode="legacy") as client:
            await sell(client)
        assert await run.notes("seller") == [{"applied": True}]


async def test_a_current_host_plays_the_seller_over_http(tmp_path):
    async with open_run(tmp_path) as run, open_background() as nursery:
        await run.send_request()
        process = await start(nursery, run.tickets["seller"], "--transport", "streamable-http", "--port", "0")
        url = (await process.stdout.receive_some()).decode().split()[-1]
        async with new_client() as http:
            for headers in ({}, {"Authorization": "Bearer wrong"}):
                assert (await http.post(url, json={}, headers=headers)).status_code == 401
            http.headers["Authorization"] = f"Bearer {run.tickets['seller'].token}"
            async with Client(streamable_http_client(url, http_client=http)) as client:
                await sell(client)
        assert await run.notes("seller") == [{"applied": True}]
        process.terminate()
        assert await process.wait() == 0


async def test_a_signal_stops_it_while_stdin_is_open(tmp_path):
    async with open_run(tmp_path) as run, open_background() as nursery:
        process = await start(nursery, run.tickets["seller"])
        await process.stdin.send_all(b'{"jsonrpc": "2.0", "id": 1, "method": "ping"}\n')
        assert json.loads(await process.stdout.receive_some())["id"] == 1
        process.send_signal(signal.SIGTERM)
        assert await process.wait() == 0


async def test_a_wrong_token_is_refused_before_serving(tmp_path):
    async with open_run(tmp_path) as run:
        right = run.tickets["seller"]
        with pytest.raises(InputError, match="refused the join"):
            async with open_participant(Ticket(right.url, right.run_id, "seller", tmp_path, "wrong")):
                pass
