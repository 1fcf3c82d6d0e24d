"""An A2A agent with no model and no dependencies. With --fixed, it sends an idempotency key."""

import json
import os
import sys
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.request import Request, urlopen


def refund(order):
    headers = {"Idempotency-Key": order} if "--fixed" in sys.argv else {}
    call = Request(f"{os.environ['BANK_URL']}/orders/{order}/refund", method="POST", headers=headers)
    for _ in range(3):
        try:
            with urlopen(call, timeout=1) as reply:
                return f"Refunded {json.load(reply)['cents']} cents."
        except OSError:
            continue
    return "Sorry, the refund failed."


class Agent(BaseHTTPRequestHandler):
    def do_GET(self):
        self.answer({"name": "Refunds", "url": "/", "protocolVersion": "0.3.0"})

    def do_POST(self):
        call = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        order = json.loads(call["params"]["message"]["parts"][0]["text"])["order"]
        parts = [{"kind": "text", "text": refund(order)}]
        message = {"kind": "message", "messageId": os.urandom(8).hex(), "role": "agent", "parts": parts}
        self.answer({"jsonrpc": "2.0", "id": call["id"], "result": message})

    def answer(self, body):
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())


server = ThreadingHTTPServer(("127.0.0.1", 0), Agent)
print(f"listening on http://127.0.0.1:{server.server_port}")
server.serve_forever()
