"""The ways to connect, filled in for this daemon."""

import json
import shlex
from typing import NamedTuple

from town.service.settings import Settings

_TASK = json.dumps({"fn_name": "total", "args": [3, 250], "source": "fn total(n, cents):\n  D n * cents"})


class Snippet(NamedTuple):
    name: str
    about: str
    code: str


def snippets(url: str, settings: Settings) -> list[Snippet]:
    def curl(path: str, *options: str) -> str:
        lines = [f"curl {shlex.quote(url + path)}", *options, "-H 'Content-Type: application/json'"]
        return " \\\n  ".join([*lines, f"-d {shlex.quote(_TASK)}"])

    server = {"type": "http", "url": f"{url}/mcp", "headers": {"Authorization": "Bearer YOUR_KEY"}}
    socket = [
        f'const socket = new WebSocket({json.dumps(f"ws{url[4:]}/ws")}, ["town", "bearer.YOUR_KEY"]);',
        f"const args = {_TASK};",
        'socket.onopen = () => socket.send(JSON.stringify([{ id: 1, op: "run_task", args }]));',
        "socket.onmessage = ({ data }) => { console.log(data); socket.close(); };",
    ]
    if payments := settings.payments:
        price = f"A task costs {payments.price} in USDC on {payments.network.name}."
        paying = f"No key and no account. {price} This call gets a 402 that says how to pay."
    else:
        paying = "This daemon takes no payments, so this gets a 404. See town serve --x402-pay-to."
    return [
        Snippet(
            "REST",
            "Define a function and call it. Later calls need no source.",
            curl("/v1/tasks/run", '-H "Authorization: Bearer $TOWN_API_KEY"'),
        ),
        Snippet(
            "MCP",
            "Add this to an MCP host, and its model gets the atp_* tools.",
            json.dumps({"mcpServers": {"town": server}}, indent=2),
        ),
        Snippet(
            "WebSocket",
            "The fast way: one frame carries many calls. This runs in Node 22 or newer.",
            "\n".join(socket),
        ),
        Snippet("x402", paying, curl("/x402/tasks/run", "-i")),
    ]
