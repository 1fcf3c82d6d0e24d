"""A facilitator that a test can make misbehave, and a buyer."""

import base64
import json
import secrets
import threading
import time
from collections import Counter, defaultdict
from contextlib import asynccontextmanager, contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import trio

from tests.tasks.nodes import ADD, open_node, web
from town.service.payments.terms import NETWORKS, read_terms

PAY_TO = "0x5aAeb6053F3E94C9b9A09f33669435E7Ef1BeAed"
PATH = "/x402/tasks/run"
SUM = {"fn_name": "add", "source": ADD, "args": [2, 3]}
HASH = "0x" + "ab" * 32
SECRET = "what-only-the-buyer-saw"


class Front(ThreadingHTTPServer):
    """Passes calls to `behind(route, body)`, unless a step is planned for that route and payer.

    A step takes a function that makes the real call. It gives an answer, `(status, answer)`, or None to
    hang up. `GET /PAYER` is the route `fetch`, for a task to load.
    """

    request_queue_size = 128

    def __init__(self, behind):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.behind, self.url = behind, f"http://127.0.0.1:{self.server_port}"
        self.plans, self.calls, self.bodies = defaultdict(list), Counter(), []

    def answer(self, route, payer, real):
        self.calls[route, payer] += 1
        plan = self.plans[route, payer]
        return plan.pop(0)(real) if plan else real()


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        route, body = self.path[1:], json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.bodies.append(body)
        payer = body["paymentPayload"]["payload"]["authorization"]["from"]
        self.send(self.server.answer(route, payer, lambda: self.server.behind(route, body)))

    def do_GET(self):
        self.send(self.server.answer("fetch", self.path[1:], lambda: {"n": 7}))

    def send(self, answer):
        if answer is not None:
            status, value = answer if isinstance(answer, tuple) else (200, answer)
            with suppress(ConnectionError):
                self.send_response(status)
                self.send_header("Content-Type", "application/json")
                self.end_headers()
                self.wfile.write(json.dumps(value).encode())

    def log_message(self, *_):
        pass


@contextmanager
def open_front(behind):
    with Front(behind) as front:
        threading.Thread(target=front.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield front
        finally:
            front.shutdown()


def agreeable(route, _body):
    return {"isValid": True} if route == "verify" else {"success": True, "transaction": HASH}


def lose_answer(real):
    real()


def lose_request(_real):
    return None


def saying(answer):
    return lambda _real: answer


class Stall:
    """A step that waits for `go`, before or after the real call."""

    def __init__(self, *, after=False, then=lambda real: real()):
        self.reached, self.go, self._after, self._then = threading.Event(), threading.Event(), after, then

    def __call__(self, real):
        answer = real() if self._after else None
        self.reached.set()
        self.go.wait(120)
        return self._then((lambda: answer) if self._after else real)


@asynccontextmanager
async def open_shop(front, price=None, **settings):
    """A node that sells tasks. Its address is `.url`."""
    async with open_node(payments=read_terms(PAY_TO, price, None, front.url), **settings) as node:
        node.url, node.runs = await node.listen(), []
        node.services.engine.observers.append(lambda identity, *_: node.runs.append(identity))
        yield node


def encoded(value):
    return base64.b64encode(json.dumps(value).encode()).decode()


def decoded(header):
    return json.loads(base64.b64decode(header))


def unsigned(payer, **changes):
    """A payment that only an agreeable facilitator would take."""
    authorization = {
        "from": payer,
        "to": PAY_TO,
        "value": "10000",
        "validAfter": "0",
        "validBefore": str(int(time.time()) + 300),
        "nonce": f"0x{secrets.token_hex(32)}",
    }
    offer = {"scheme": "exact", "network": "eip155:84532", "asset": NETWORKS[0].usdc}
    return {
        "x402Version": 2,
        "accepted": offer | {"extra": {"retrySecret": SECRET}},
        "payload": {"signature": "0x" + "5e" * 65, "authorization": authorization | changes},
    }


async def buy(url, payment=None, task=SUM):
    header = encoded(payment) if isinstance(payment, dict) else payment
    async with web(url) as client:
        return await client.post(PATH, json=task, headers={"Payment-Signature": header} if header else {})


async def buy_until_known(url, payment, task=SUM):
    with trio.fail_after(120):
        while error_of(answer := await buy(url, payment, task)) == "settlement_pending":
            await trio.sleep(0.2)
    return answer


def error_of(answer):
    return answer.headers.get("X-Town-Error")


def receipt_of(answer):
    return decoded(answer.headers["Payment-Response"])
