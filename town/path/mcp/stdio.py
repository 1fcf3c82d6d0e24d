"""A server that Town starts. Unlike the SDK's transport, this one bounds its output and says how it ended."""

import math
import subprocess
from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import asynccontextmanager, suppress
from itertools import pairwise
from typing import Any

import trio
from mcp.shared.message import SessionMessage
from mcp.types import jsonrpc_message_adapter

from actors import ProcessGroup, open_background
from protocol.records import Json
from town.base.errors import InputError
from town.base.programs import STOP_GRACE_S, Output, require_program, users_environment
from town.base.urls import named_credentials_in
from town.base.withholding import Withholder, names_a_credential, names_a_secret_variable
from town.path.mcp.transport import MESSAGE_BYTES_MAX, Broken, Transport

LOG = "server.log"

_EXIT_WAIT_S = 0.3


class StdioTransport(Transport):
    name = "stdio"

    def __init__(self, argv: Sequence[str]) -> None:
        require_program(argv)
        self.log = Output()
        """Its stderr, and whatever on its stdout was not a message."""
        self._argv = argv
        self._stray_lines = 0
        self._ending: list[Broken] = []
        self._withhold = Withholder(_credentials_given(argv))

    def redact(self, value: Any) -> Any:
        return self._withhold(value)

    def kept_log(self) -> str:
        return str(self.redact(self.log.kept.decode(errors="replace")))

    def watch(self) -> list[Broken]:
        return self._ending

    def closing_facts(self) -> Json:
        return {"stray_stdout_lines": self._stray_lines}

    @asynccontextmanager
    async def open(self) -> AsyncIterator[tuple[Any, Any]]:
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        try:
            group = await ProcessGroup.start(self._argv, env=users_environment(), **pipes)
        except OSError as error:
            raise InputError(f"the server's command cannot be run: {error.strerror}.") from None
        server = group.leader
        assert server.stdin is not None
        assert server.stdout is not None
        assert server.stderr is not None
        to_session, from_server = trio.open_memory_channel[SessionMessage](0)
        # Never full, so that a server which has stopped reading cannot hold up the session's cleanup.
        to_server, from_session = trio.open_memory_channel[SessionMessage](math.inf)
        async with server.stdin, server.stdout, server.stderr, open_background() as nursery:
            nursery.start_soon(self._read, server, to_session)
            nursery.start_soon(self._keep_log, server.stderr)
            nursery.start_soon(_write, from_session, server.stdin)
            try:
                yield from_server, to_server
                await server.stdin.aclose()
                with trio.move_on_after(_EXIT_WAIT_S):
                    await server.wait()
            finally:
                await group.end(STOP_GRACE_S)

    async def _read(self, server: trio.Process, to_session: trio.MemorySendChannel[SessionMessage]) -> None:
        assert server.stdout is not None
        pending = bytearray()
        with to_session, suppress(trio.BrokenResourceError):
            async for chunk in server.stdout:
                pending += chunk
                if b"\n" in chunk:
                    *lines, pending = pending.split(b"\n")
                    for line in filter(bytearray.strip, lines):
                        await self._deliver(line, to_session)
                if len(pending) > MESSAGE_BYTES_MAX:
                    seen = f"a line over the limit of {MESSAGE_BYTES_MAX:,} bytes"
                    self._ending.append(Broken(seen, "End each message with a newline, and send less."))
                    return
            self.log.add(pending)
            with trio.move_on_after(_EXIT_WAIT_S):
                await server.wait()
            how = "close its stdout" if server.returncode is None else f"exit with {server.returncode}"
            self._ending.append(Broken(f"the server {how}", f"Its output is in the bundle's state/{LOG}."))

    async def _deliver(self, line: bytearray, to_session: trio.MemorySendChannel[SessionMessage]) -> None:
        try:
            message = jsonrpc_message_adapter.validate_json(line, by_name=False)
        except ValueError:
            self._stray_lines += 1
            self.log.add(b"[stdout] " + line + b"\n")
            await trio.lowlevel.checkpoint()
        else:
            await to_session.send(SessionMessage(message))

    async def _keep_log(self, stderr: trio.abc.ReceiveStream) -> None:
        async for chunk in stderr:
            self.log.add(chunk)


def _credentials_given(argv: Sequence[str]) -> Iterator[tuple[str, str]]:
    """What the server could quote in an error: its keys, from variables, options and URLs."""
    options = [word.partition("=")[::2] for word in argv]
    options += [(flag, word) for flag, word in pairwise(argv) if flag[:1] == "-" and "=" not in flag]
    for name, value in [*users_environment().items(), *options, *(("", word) for word in argv)]:
        if not value.isprintable():
            continue
        if "://" in value:
            yield from (pair for pair in named_credentials_in(value) if names_a_credential(pair[0]))
        elif names_a_secret_variable(name):
            yield name, value


async def _write(messages: trio.MemoryReceiveChannel[SessionMessage], stdin: trio.abc.SendStream) -> None:
    # The reader reports a server that has gone.
    with suppress(trio.BrokenResourceError, trio.ClosedResourceError):
        async for sent in messages:
            line = sent.message.model_dump_json(by_alias=True, exclude_unset=True)
            await stdin.send_all(f"{line}\n".encode())
