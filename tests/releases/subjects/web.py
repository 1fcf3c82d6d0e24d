"""Serves `async answer(message, thread) -> str` at POST /chat, for subjects that outlive a request."""

import socket

import uvicorn
from starlette.applications import Starlette
from starlette.responses import JSONResponse
from starlette.routing import Route


def listen():
    listener = socket.create_server(("127.0.0.1", 0))
    url = f"http://127.0.0.1:{listener.getsockname()[1]}"
    print("listening on", url, flush=True)
    return listener, url


def run(app, listener):
    uvicorn.Server(uvicorn.Config(app, log_level="warning")).run([listener])


def serve(answer, lifespan=None):
    async def chat(request):
        body = await request.json()
        return JSONResponse({"answer": await answer(body["message"], body["thread"])})

    run(Starlette(routes=[Route("/chat", chat, methods=["POST"])], lifespan=lifespan), listen()[0])
