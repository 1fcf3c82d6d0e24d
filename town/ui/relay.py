"""Joining a browser's terminal to an app process.

The browser sends JSON arrays, and is sent those and the screen's bytes. The process uses the packets of
Textual's web driver: a kind (`D` for data, `M` for JSON), a length of four bytes, and the payload.
"""

import os
import subprocess
import sys
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any

import msgspec
import trio
from quart import Websocket

from actors import ProcessGroup, open_background
from town.ui.kiosk import RULES_VARIABLE, Kiosk

IDLE_S = 900
"""How long a kiosk keeps a visitor who presses nothing."""
INPUT_BYTES_MAX = 4 << 20
"""All that one visitor may type, paste and point."""

_GREETING = b"__GANGLION__\n"
_HEADER_BYTES = 5
_COLUMNS_MAX, _ROWS_MAX = 400, 150
_STOP_GRACE_S = 10.0


async def relay(browser: Websocket, rules: Kiosk | None, address_of: Callable[[str], str]) -> None:
    """Run an app until either side leaves. `address_of` says where the browser finds a `file:` URL."""
    size = _fitted(browser.args.get("width", 80, int), browser.args.get("height", 24, int))
    environment = os.environ | {
        "COLUMNS": str(size["width"]),
        "ROWS": str(size["height"]),
        RULES_VARIABLE: msgspec.json.encode(rules).decode(),
        "TEXTUAL_DRIVER": "textual.drivers.web_driver:WebDriver",
        "TEXTUAL_COLOR_SYSTEM": "truecolor",
    }
    argv = [sys.executable, "-P", "-m", "town.ui.visit"]
    app = await ProcessGroup.start(argv, env=environment, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    keyboard, screen = app.leader.stdin, app.leader.stdout
    assert keyboard
    assert screen

    async def until_one_ends(half: Callable[..., Awaitable[None]], *arguments: Any) -> None:
        with suppress(trio.BrokenResourceError):
            await half(*arguments)
        nursery.cancel_scope.cancel()

    try:
        async with trio.open_nursery() as nursery:
            nursery.start_soon(until_one_ends, _carry_keys, browser, keyboard, rules is not None)
            nursery.start_soon(until_one_ends, _carry_screen, screen, browser, address_of)
    finally:
        with trio.CancelScope(shield=True):
            async with keyboard, screen, open_background() as background:
                # The app draws as it leaves, and would block on a pipe that nobody empties.
                background.start_soon(_discard, screen)
                await app.end(_STOP_GRACE_S)


async def _discard(stream: trio.abc.ReceiveStream) -> None:
    while await stream.receive_some():
        pass


async def _carry_keys(browser: Websocket, keyboard: trio.abc.SendStream, is_visitor: bool) -> None:
    spent = 0
    with trio.CancelScope() as idle:
        while True:
            if is_visitor:
                idle.relative_deadline = IDLE_S
            frame = await browser.receive()
            spent += len(frame)
            if is_visitor and spent > INPUT_BYTES_MAX:
                await browser.send_json(["end", "This visit has sent all the input that one may."])
                return
            with suppress(ValueError, RecursionError):
                await keyboard.send_all(_packet_for(msgspec.json.decode(frame)))
    await browser.send_json(["end", f"This visit has ended, after {IDLE_S // 60} minutes with no input."])


def _packet_for(message: object) -> bytes:
    match message:
        case ["stdin", str(keys)]:
            return _packet(b"D", keys.encode())
        case ["resize", {"width": int(width), "height": int(height)}]:
            return _packet(b"M", msgspec.json.encode({"type": "resize", **_fitted(width, height)}))
    return b""


def _fitted(width: int, height: int) -> dict[str, int]:
    return {"width": min(max(width, 20), _COLUMNS_MAX), "height": min(max(height, 10), _ROWS_MAX)}


def _packet(kind: bytes, payload: bytes) -> bytes:
    return kind + len(payload).to_bytes(4, "big") + payload


async def _carry_screen(
    screen: trio.abc.ReceiveStream, browser: Websocket, address_of: Callable[[str], str]
) -> None:
    pending = b""
    async for chunk in screen:
        pending = (pending + chunk).removeprefix(_GREETING)
        while len(pending) >= (end := _HEADER_BYTES + int.from_bytes(pending[1:_HEADER_BYTES], "big")):
            kind, payload, pending = pending[:1], pending[_HEADER_BYTES:end], pending[end:]
            if kind == b"D":
                await browser.send(payload)
            elif kind == b"M" and (meta := msgspec.json.decode(payload))["type"] == "open_url":
                await browser.send_json(["open", address_of(meta["url"])])
