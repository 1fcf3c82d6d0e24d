"""A participant that knows only NANDA Town's HTTP contract. Words on its command line each add a flaw.

It ignores FAULT and STATE_DIR, opens a connection for each request, and dies of any error but one 503.
"""

import json
import os
import sys
import time
import urllib.error
import urllib.request

FLAWS = sys.argv[1:]
RUN = f"{os.environ['TOWN_URL']}/runs/{os.environ['RUN_ID']}"
headers = {"Content-Type": "application/json", "Connection": "close"}


def call(method, path, body=None, retry="no-retry" not in FLAWS):
    data = b"" if body is None else json.dumps(body).encode()
    request = urllib.request.Request(RUN + path, data, headers, method=method)
    try:
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request, timeout=30) as reply:
            return json.loads(reply.read() or "null")
    except urllib.error.HTTPError as error:
        if error.code == 503 and retry:
            return call(method, path, body, retry=False)
        raise


def claims():
    while True:
        hinted = call("GET", "/inbox/notify?wait=0.1")["hint"]
        if (hinted or "trusts-hints" not in FLAWS) and (claim := call("POST", "/inbox/claim")):
            yield claim


def send(message_id, to, kind, body):
    message = {"message_id": message_id, "to": to, "kind": kind, "body": body}
    if "batches" in FLAWS:
        assert call("POST", "/messages/many", {"items": [message, message]}) == {"refused": {}}
    else:
        call("POST", "/messages", message)


def ack(claim, status, **note):
    call(
        "POST",
        "/inbox/ack",
        {"message_id": claim["message_id"], "fence": claim["fence"], "status": status, "note": note},
    )


def sell():
    seen = set()
    for claim in claims():
        request_id, order = claim["message_id"], claim["body"]
        if "rejects" in FLAWS or "gives-up" in FLAWS:
            ack(claim, "rejected" if "rejects" in FLAWS else "retryable", reason="out of stock")
            continue
        if "asks-for-restart" in FLAWS and claim["attempt"] == 1:
            sys.exit(3)
        if "stalls" in FLAWS and claim["attempt"] == 1:  # As NANDA Town's stock seller does, given FAULT.
            time.sleep(max(0, claim["lease_expires_at"] - time.time()) + 0.1)
        body = {"request_id": request_id, "total_cents": order["quantity"] * order["unit_price_cents"]}
        body |= {"total_cents": 3999} if "3999" in FLAWS else {}
        body |= {"request_id": "q-7"} if "wrong-id" in FLAWS else {}
        send(f"r-{request_id[2:]}", claim["from"], "quote_response", body)
        repeat = request_id in seen and "forgets" not in FLAWS
        seen.add(request_id)
        ack(claim, "processed", **({"duplicate": True} if repeat else {"applied": True}))
        if "twice" in FLAWS:
            send("r-again", claim["from"], "quote_response", body)


def buy(task):
    order = {key: task[key] for key in ("sku", "quantity", "unit_price_cents")}
    request_id = f"q-{os.getpid()}" if "new-ids" in FLAWS else "q-1"
    send(request_id, "seller", "quote_request", order)
    for claim in claims():
        ack(claim, "processed", correct=True)
        if claim["body"]["request_id"] == request_id:
            return


if "dies-on-restart" in FLAWS:
    os.mkdir(os.path.join(os.environ["STATE_DIR"], "lock"))
if "prints-secrets" in FLAWS:
    print("token", os.environ["TOKEN"], "admin", os.environ.get("TOWN_ADMIN_TOKEN"), "\x1b[2J")
joined = call("POST", "/join", {"name": os.environ["NAME"], "token": os.environ["TOKEN"]})
headers["X-Town-Session"] = joined["session"]
if "hangs" in FLAWS:
    time.sleep(600)
buy(joined["run"]["task"]) if os.environ["NAME"] == "buyer" else sell()
