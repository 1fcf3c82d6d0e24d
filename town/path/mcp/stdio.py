"""A server that Town starts. Unlike the SDK's transport, this one bounds its output and says how it ended."""

import math
import os
from collections.abc import AsyncIterator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from typing import Any

import trio
from mcp.shared.message import SessionMessage
from mcp.types import jsonrpc_message_adapter
from trio.lowlevel import FdStream

from actors import ProcessTree, open_background
from protocol.records import Json
from town.base.errors import InputError
from town.base.programs import Output, open_program, require_program, secrets_within_reach, users_environment
from town.base.redaction import Redactor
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
        self._redactor = Redactor(secrets_within_reach(argv, users_environment()))

    def redact(self, value: Any) -> Any:
        return self._redactor(value)

    def kept_log(self) -> str:
        return str(self.redact(self.log.kept.decode(errors="replace")))

    def watch(self) -> list[Broken]:
        return self._ending

    def closing_facts(self) -> Json:
        return {"stray_stdout_lines": self._stray_lines}

    @asynccontextmanager
    async def open(self) -> AsyncIterator[tuple[Any, Any]]:
        (their_stdin, our_stdin), (our_stdout, their_stdout) = os.pipe(), os.pipe()
        to_session, from_server = trio.open_memory_channel[SessionMessage](0)
        # Never full, so that a server which has stopped reading cannot hold up the session's cleanup.
        to_server, from_session = trio.open_memory_channel[SessionMessage](math.inf)
        async with FdStream(our_stdin) as stdin, FdStream(our_stdout) as stdout, AsyncExitStack() as stack:
            nursery = await stack.enter_async_context(open_background())
            program = open_program(
                self._argv, users_environment(), self.log, stdin=their_stdin, stdout=their_stdout
            )
            try:
                server = await stack.enter_async_context(program)
            except OSError as error:
                raise InputError(f"the server's command cannot be run: {error.strerror}.") from None
            finally:
                os.close(their_stdin)
                os.close(their_stdout)
            nursery.start_soon(self._read, server, stdout, to_session)
            nursery.start_soon(_write, from_session, stdin)
            yield from_server, to_server
            await stdin.aclose()
            with trio.move_on_after(_EXIT_WAIT_S):
                await server.leader.wait()

    async def _read(
        self, server: ProcessTree, stdout: FdStream, to_session: trio.MemorySendChannel[SessionMessage]
    ) -> None:
        pending = bytearray()
        with to_session, suppress(trio.BrokenResourceError):
            async for chunk in stdout:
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
                await server.leader.wait()
            status = server.leader.returncode
            how = "close its stdout" if status is None else f"exit with {status}"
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


async def _write(messages: trio.MemoryReceiveChannel[SessionMessage], stdin: trio.abc.SendStream) -> None:
    # The reader reports a server that has gone.
    with suppress(trio.BrokenResourceError, trio.ClosedResourceError):
        async for sent in messages:
            line = sent.message.model_dump_json(by_alias=True, exclude_unset=True)
            await stdin.send_all(f"{line}\n".encode())
