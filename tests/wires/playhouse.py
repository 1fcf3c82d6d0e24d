"""The wires behind a plain web server, with a model that does what the last user turn names."""

import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from town.agents.models import Assistant, ToolCall, ToolResult
from town.surround.wires.messages import Request, json_response
from town.surround.wires.models import Prompt, model_wires, unpaired

GREETING = 'Grüße, "世界" 🌍\n\ndata: no'
TURNS = {
    "greet": Assistant(GREETING),
    "nothing": Assistant(),
    "ramble": Assistant("Once upon a", cut_short=True),
    "call": Assistant(
        "Looking.", [ToolCall("c1", "weather", {"city": "Oslo"}), ToolCall("c2", "weather", {"city": "Köln"})]
    ),
    "break": Assistant(calls=[ToolCall("c1", "weather", None)]),
}


def serve(wires, request):
    wire = next((wire for wire in wires if wire.recognises(request)), None)
    if wire is None:
        return json_response({"error": {"message": f"no wire for {request.path}"}}, 418)
    if not isinstance(prompt := wire.read(request), Prompt):
        return prompt
    if problem := unpaired(prompt.chat.turns):
        return wire.refuse("invalid", problem)
    last = prompt.chat.turns[-1]
    if last.text.startswith("refuse "):
        return wire.refuse(last.text.removeprefix("refuse "), "Not today.")
    if isinstance(last, ToolResult) or last.text == "describe":
        return wire.reply(prompt, Assistant(json.dumps({"heard": json.dumps(described(prompt))})))
    return wire.reply(prompt, TURNS[last.text])


def described(prompt):
    turns = [
        [type(turn).__name__, turn.text, *(call.arguments for call in getattr(turn, "calls", ()))]
        for turn in prompt.chat.turns
    ]
    tools = {tool.name: tool.schema for tool in prompt.chat.tools}
    asked = {"schema": prompt.answer_schema, "choice": prompt.tool_choice, "stream": prompt.stream}
    return {"system": prompt.chat.system, "turns": turns, "tools": tools} | asked


@contextmanager
def playhouse():
    """Yields its address."""
    wires = model_wires()

    class Handler(BaseHTTPRequestHandler):
        def answer(self):
            path, _, query = self.path.partition("?")
            headers = {name.lower(): value for name, value in self.headers.items()}
            body = self.rfile.read(int(headers.get("content-length", 0)))
            response = serve(wires, Request(self.command, headers["host"], path, query, headers, body))
            self.send_response(response.status)
            for name, value in response.headers.items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.writelines(response.chunks)

        do_GET = do_POST = do_DELETE = answer  # noqa: N815

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()
