"""A seller that needs only Python's standard library and the HTTP routes in spec/wire.md.

It keeps to three rules: write a quote down before sending it, send before acknowledging, and repeat any
call that may not have arrived. Town recognises the repeats.
"""

import json
import os
import sqlite3
import time
import urllib.error
import urllib.request

RUN = f"{os.environ['TOWN_URL']}/runs/{os.environ['RUN_ID']}"
STOP_AT = time.monotonic() + float(os.environ["DEADLINE"])

direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
headers = {"Content-Type": "application/json"}
quotes = sqlite3.connect(os.path.join(os.environ["STATE_DIR"], "quotes.db"), isolation_level=None)
quotes.execute("CREATE TABLE IF NOT EXISTS quotes (request_id TEXT PRIMARY KEY, total_cents INTEGER)")


def call(method, path, body=None):
    data = None if body is None else json.dumps(body).encode()
    while time.monotonic() < STOP_AT:
        try:
            with direct.open(
                urllib.request.Request(RUN + path, data, headers, method=method), timeout=10
            ) as reply:
                return json.loads(reply.read() or "null")
        except urllib.error.HTTPError as refusal:
            code = refusal.headers["X-Town-Error"]
            if code == "stale_fence":
                return None  # The lease is gone. The request will come again.
            if code == "run_finished":
                break
            if refusal.code != 503:
                raise
        except OSError:
            pass
        time.sleep(0.1)
    raise SystemExit


def answer(claim):
    request_id, order = claim["message_id"], claim["body"]
    total = order["quantity"] * order["unit_price_cents"]
    is_new = quotes.execute("INSERT OR IGNORE INTO quotes VALUES (?, ?)", (request_id, total)).rowcount == 1
    body = {"request_id": request_id, "total_cents": total}
    message = {"message_id": f"r-{request_id}", "to": claim["from"], "kind": "quote_response", "body": body}
    call("POST", "/messages", message)
    return {"applied": True} if is_new else {"duplicate": True}


joined = call("POST", "/join", {"name": os.environ["NAME"], "token": os.environ["TOKEN"]})
headers["X-Town-Session"] = joined["session"]
while True:
    claim = call("POST", "/inbox/claim")
    if claim is None:
        call("GET", "/inbox/notify?wait=0.5")  # Only a hint, so claim whatever it says.
        continue
    status, note = ("processed", answer(claim)) if claim["kind"] == "quote_request" else ("rejected", {})
    lease = {"message_id": claim["message_id"], "fence": claim["fence"]}
    call("POST", "/inbox/ack", {**lease, "status": status, "note": note})
