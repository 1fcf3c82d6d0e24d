"""Servers to set beside the daemon: `python -m bench._web_peers bare|fastapi FOLDER` prints its address."""

import json
import secrets
import socket
import sqlite3
import sys
import time


async def bare(scope, receive, send) -> None:
    """The least that an ASGI app can do: read the body, and answer."""
    if scope["type"] == "lifespan":
        for _ in range(2):
            await send({"type": f"{(await receive())['type']}.complete"})
    else:
        while (await receive()).get("more_body"):
            pass
        headers = [(b"content-type", b"application/json"), (b"content-length", b"2")]
        await send({"type": "http.response.start", "status": 200, "headers": headers})
        await send({"type": "http.response.body", "body": b"{}"})


def mailbox(folder: str):
    """The same durable work on FastAPI: unique ids, leases and fences, in SQLite with a full sync.

    It is at its best: it keeps no evidence, checks no session, and writes on the event loop with no thread.
    """
    from fastapi import FastAPI, Response
    from pydantic import BaseModel

    class Send(BaseModel):
        message_id: str
        to: str
        kind: str
        body: dict

    class Ack(BaseModel):
        message_id: str
        fence: str
        status: str

    class Sends(BaseModel):
        items: list[Send]

    class Wanted(BaseModel):
        limit: int
        acks: list[Ack]

    app, database = FastAPI(), sqlite3.connect(f"{folder}/peer.db")
    database.executescript("""
        PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL;
        CREATE TABLE messages (
            run, id, recipient, kind, body, fence, until DEFAULT 0, status, UNIQUE (run, id)
        );
        CREATE INDEX waiting ON messages (run) WHERE status IS NULL;
    """)

    @app.post("/runs/{run}/messages/many")
    async def send(run: str, sends: Sends):
        rows = [(run, it.message_id, it.to, it.kind, json.dumps(it.body)) for it in sends.items]
        with database:
            insert = "INSERT OR IGNORE INTO messages (run, id, recipient, kind, body) VALUES (?, ?, ?, ?, ?)"
            database.executemany(insert, rows)
        return Response('{"refused":{}}', media_type="application/json")

    @app.post("/runs/{run}/inbox/claim/many")
    async def claim(run: str, wanted: Wanted):
        now = time.time()
        with database:
            database.executemany(
                "UPDATE messages SET status = ? WHERE run = ? AND id = ? AND fence = ? AND until > ?",
                [(it.status, run, it.message_id, it.fence, now) for it in wanted.acks],
            )
            rows = database.execute(
                "UPDATE messages SET fence = ? || rowid, until = ? WHERE rowid IN (SELECT rowid FROM messages"
                " INDEXED BY waiting WHERE run = ? AND status IS NULL AND until < ? ORDER BY rowid LIMIT ?)"
                " RETURNING json_object('message_id', id, 'kind', kind, 'body', json(body), 'fence', fence)",
                (secrets.token_hex(8), now + 60, run, now, wanted.limit),
            ).fetchall()
        claims = ",".join(row[0] for row in rows)
        return Response(f'{{"claims":[{claims}],"refused":{{}}}}', media_type="application/json")

    return app


def main(kind: str, folder: str) -> None:
    listener = socket.create_server(("127.0.0.1", 0))
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    print(f"http://127.0.0.1:{listener.getsockname()[1]}", flush=True)
    if kind == "fastapi":
        import uvicorn

        uvicorn.Server(uvicorn.Config(mailbox(folder), log_level="error")).run([listener])
    else:
        import trio
        from hypercorn.config import Config
        from hypercorn.trio import serve

        config = Config.from_mapping(bind=[f"fd://{listener.fileno()}"], loglevel="error")
        trio.run(serve, bare, config)


if __name__ == "__main__":
    main(*sys.argv[1:])
