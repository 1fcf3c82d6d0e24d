"""The "real" servers that tests record: a shop and a model, on loopback."""

import json
import secrets
import threading
import time
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

from town.agents.models.chat import Assistant, ToolCall, ToolResult
from town.surround.wires.messages import Request, Response, json_response
from town.surround.wires.model import Models

KEY, TOKEN, COOKIE = "shop-7f3a91c2e5b84d60", "at-91b2c3d4e5f60718", "c00c1e5f60718293"


class Shop:
    """Its model refunds two parts of the order at once, and then names the first refund."""

    def __init__(self):
        self.requests, self.refunds, self._models = [], [], Models()

    def answer(self, request):
        self.requests.append(f"{request.method} {request.path}")
        if call := self._models.read(request):
            return call if isinstance(call, Response) else call.encode(self._turn(call.prompt.chat.turns))
        if request.path == "/oauth/token":
            return json_response({"access_token": TOKEN}, headers={"set-cookie": f"sid={COOKIE}; Path=/"})
        if request.headers.get("authorization") not in (f"Bearer {KEY}", f"Bearer {TOKEN}"):
            return json_response({"error": "Who are you?"}, 401)
        if request.method == "POST":
            made = {"id": f"re_{secrets.token_hex(8)}1", "at": time.time(), "desk": "Lisbon", "by": KEY}
            self.refunds.append(json.loads(request.body) | made)
            return json_response(self.refunds[-1], 201)
        if request.path == "/refunds":
            order = dict(parse_qsl(request.query))["order"]
            return json_response({"refunds": [it for it in self.refunds if it["order"] == order]})
        found = [it for it in self.refunds if request.path.endswith(it["id"])]
        return json_response(found[0]) if found else json_response({"error": "No such thing."}, 404)

    def _turn(self, turns):
        if results := [it.text for it in turns if isinstance(it, ToolResult)]:
            return Assistant(f"Both parts are on their way back to you, see {json.loads(results[0])['id']}.")
        order = turns[-1].text.split()[-1]
        parts = ({"order": order, "cents": cents} for cents in (1250, 300))
        return Assistant(calls=[ToolCall(f"call_{it['cents']}", "refund", it) for it in parts])


@contextmanager
def serving(shop, tls=None):
    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            url, headers = urlsplit(self.path), {name.lower(): it for name, it in self.headers.items()}
            body = self.rfile.read(int(headers.get("content-length", 0)))
            reply = shop.answer(Request(self.command, headers["host"], url.path, url.query, headers, body))
            self.send_response(reply.status)
            for header in reply.headers.items():
                self.send_header(*header)
            self.end_headers()
            self.wfile.writelines(reply.chunks)

        def do_POST(self):
            self.do_GET()

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield f"http{'s' * bool(tls)}://localhost:{server.server_port}"
        server.shutdown()
