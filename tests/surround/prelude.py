"""What the agents that tests write begin with. The standard library only."""

import json
import os  # noqa: F401
import sys  # noqa: F401
import threading  # noqa: F401
import time  # noqa: F401
from urllib.request import Request, urlopen


def post(url, body=None, key=None, timeout=None):
    headers = {"Content-Type": "application/json"} | ({"Idempotency-Key": key} if key else {})
    return json.load(urlopen(Request(url, json.dumps(body or {}).encode(), headers), timeout=timeout))


def serve(answer, port=8000):
    """`answer` takes a path and a body, and gives a status and a value."""
    from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            status, value = answer(self.path, json.loads(body or "{}"))
            self.send_response(status)
            self.send_header(
                "Content-Type", "text/event-stream" if isinstance(value, bytes) else "application/json"
            )
            self.end_headers()
            self.wfile.write(value if isinstance(value, bytes) else json.dumps(value).encode())

        def do_GET(self):
            self.do_POST()

    ThreadingHTTPServer(("127.0.0.1", port), Handler).serve_forever()
