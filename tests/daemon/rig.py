"""A real daemon, spoken to with other people's clients: http.client and the websockets package."""

import http.client
import json
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import count

from websockets.sync.client import connect

from tests.support import TOWN, serving

ADMIN_TOKEN = "admin-token-for-tests"
ADMIN = {"X-Town-Admin": ADMIN_TOKEN}
PROFILE = {
    "name": "test",
    "task": {"kind": "quote"},
    "roles": {"seller": "seller", "buyer": "buyer"},
    "capabilities": {"seller": ["quote.read"]},
}


def daemon_in(folder, *options, **popen_options):
    env = {"TOWN_ADMIN_TOKEN": ADMIN_TOKEN, "TOWN_HOME": str(folder)}
    return serving(*TOWN, "serve", "--port", 0, *options, env=env, **popen_options)


def request(url, method, path, body=None, headers=None):
    """The status and the parsed body. A body of bytes is sent as it is."""
    connection = http.client.HTTPConnection(url.removeprefix("http://"), timeout=60)
    data = body if body is None or isinstance(body, bytes) else json.dumps(body)
    try:
        connection.request(method, path, data, {"Content-Type": "application/json", **(headers or {})})
        response = connection.getresponse()
        text = response.read()
        return response.status, json.loads(text) if text else None
    finally:
        connection.close()


@dataclass
class Run:
    url: str
    run_id: str
    tokens: dict

    @classmethod
    def create(cls, url, identities=None, **profile):
        status, made = request(
            url, "POST", "/runs", {"profile": PROFILE | profile, "identities": identities}, ADMIN
        )
        assert status == 200, made
        return cls(url, made["run_id"], made["join_tokens"])

    def request(self, method, path, body=None, headers=None):
        return request(self.url, method, f"/runs/{self.run_id}{path}", body, headers)

    def join(self, name, **proof):
        status, joined = self.request(
            "POST", "/join", {"name": name, **(proof or {"token": self.tokens[name]})}
        )
        assert status == 200, joined
        return Seat(self, {"X-Town-Session": joined["session"]})

    def events(self, kind=None):
        events = self.request("GET", "/events", headers=ADMIN)[1]["events"]
        return [event for event in events if kind in (None, event["kind"])]

    @contextmanager
    def socket(self, name=None, **options):
        address = f"{self.url.replace('http', 'ws')}/runs/{self.run_id}/ws"
        with connect(address, proxy=None, max_size=None, **options) as connection:
            socket = Socket(connection)
            if name:
                assert "result" in socket.call("join", name=name, token=self.tokens[name])
            yield socket


@dataclass
class Seat:
    run: Run
    headers: dict

    def request(self, method, path, body=None):
        return self.run.request(method, path, body, self.headers)

    def send(self, message_id="q-1", to="seller", **body):
        return self.request("POST", "/messages", order(message_id, to, **body))

    def claim(self):
        return self.request("POST", "/inbox/claim")[1]

    def ack(self, claim, status="processed"):
        return self.request("POST", "/inbox/ack", ack_of(claim, status))

    def hinted(self, wait=0):
        return self.request("GET", f"/inbox/notify?wait={wait}")[1]["hint"]


def order(message_id="q-1", to="seller", **body):
    return {"message_id": message_id, "to": to, "kind": "quote_request", "body": body}


def ack_of(claim, status="processed"):
    return {"message_id": claim["message_id"], "fence": claim["fence"], "status": status}


class Socket:
    def __init__(self, connection):
        self.connection = connection
        self.unread = []
        self.ids = count(1)

    def start(self, op, **args):
        call_id = next(self.ids)
        self.connection.send(json.dumps({"id": call_id, "op": op, "args": args}))
        return call_id

    def call(self, op, **args):
        return self.reply_to(self.start(op, **args))

    def reply_to(self, call_id):
        return self.take(lambda envelope: envelope.get("id", "push") == call_id)

    def pushed(self, wanted=1):
        claims = []
        while len(claims) < wanted:
            claims += self.take(lambda envelope: envelope.get("push") == "work")["claims"]
        return claims

    def take(self, matches):
        while not (found := [envelope for envelope in self.unread if matches(envelope)]):
            self.unread += json.loads(self.connection.recv(timeout=60))
        self.unread.remove(found[0])
        return found[0]
