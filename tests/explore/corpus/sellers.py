"""Track sellers with planted bugs. `Seller` is their fixed twin. Run one as `python sellers.py CLASS`.

A search starts hundreds of these, so they speak HTTP over a bare socket: urllib takes longer to import.
"""

import _socket
import json
import os
import sys
import time

HOST, PORT = os.environ["TOWN_URL"].removeprefix("http://").split(":")


def post(path, body, session):
    data = json.dumps(body).encode()
    head = (
        f"POST /runs/{os.environ['RUN_ID']}{path} HTTP/1.0\r\nHost: {HOST}:{PORT}\r\n"
        f"X-Town-Session: {session}\r\nContent-Type: application/json\r\nContent-Length: {len(data)}\r\n\r\n"
    )
    connection = _socket.socket()
    try:
        connection.connect((HOST, int(PORT)))
        connection.sendall(head.encode() + data)
        reply = b""
        while not (reply.endswith(b"}") or reply.startswith(b"HTTP/1.1 204")):
            if not (chunk := connection.recv(65536)):
                raise ConnectionError
            reply += chunk
    finally:
        connection.close()
    status = int(reply.split()[1])
    if status == 503:
        raise ConnectionError
    return json.loads(reply.partition(b"\r\n\r\n")[2]) if status == 200 else None


class Seller:
    session = ""

    def serve(self):
        joined = self.call("/join", {"name": os.environ["NAME"], "token": os.environ["TOKEN"]})
        self.session = joined["session"]
        while True:
            if claim := self.call("/inbox/claim", {}):
                self.handle(claim)
            else:
                time.sleep(0.1)

    def call(self, path, body):
        while True:
            try:
                return post(path, body, self.session)
            except ConnectionError:
                time.sleep(0.01)

    def handle(self, claim):
        is_new = self.is_new(claim)
        self.journal(claim)
        self.answer(claim)
        self.ack(claim, is_new)

    def is_new(self, claim):
        return claim["message_id"] not in os.listdir(os.environ["STATE_DIR"])

    def journal(self, claim):
        os.makedirs(os.path.join(os.environ["STATE_DIR"], claim["message_id"]), exist_ok=True)

    def answer(self, claim):
        order = claim["body"]
        body = {
            "request_id": claim["message_id"],
            "total_cents": order["quantity"] * order["unit_price_cents"],
        }
        envelope = {"message_id": self.answer_id(claim), "to": claim["from"], "kind": "quote_response"}
        self.call("/messages", envelope | {"body": body})

    def answer_id(self, claim):
        return f"r-{claim['message_id']}"

    def ack(self, claim, is_new):
        lease = {"message_id": claim["message_id"], "fence": claim["fence"]}
        note = {"applied": True} if is_new else {"duplicate": True}
        self.call("/inbox/ack", lease | {"status": "processed", "note": note})


class AcksBeforeJournalling(Seller):
    def handle(self, claim):
        self.answer(claim)
        self.ack(claim, self.is_new(claim))
        self.journal(claim)


class AcksLateBeforeJournalling(AcksBeforeJournalling):
    """As on a busy machine, it stalls once for longer than a search's shortest lease."""

    def ack(self, claim, is_new):
        if claim["attempt"] == 1:
            time.sleep(1.2)
        super().ack(claim, is_new)


class AnswersOnlyWhatIsNew(Seller):
    def handle(self, claim):
        if is_new := self.is_new(claim):
            self.journal(claim)
            self.answer(claim)
        self.ack(claim, is_new)


class NewIdEachAnswer(Seller):
    def answer_id(self, claim):
        return f"r-{os.urandom(4).hex()}"


class DiesOfABrokenCall(Seller):
    def call(self, path, body):
        return post(path, body, self.session)


if __name__ == "__main__":
    globals()[sys.argv[1]]().serve()
