"""One probe of one server, from its address or command to a bundle."""

import logging
import time
from collections.abc import Sequence
from pathlib import Path

import trio
from mcp import ClientSession
from mcp.types.version import KNOWN_PROTOCOL_VERSIONS

from protocol.records import Event, Json
from town.base.errors import InputError
from town.base.text import unknown
from town.base.urls import withhold_credentials
from town.evidence.bundle import Bundle
from town.evidence.rerun import flags, rerun_config
from town.evidence.writer import open_writer
from town.path.mcp import checks as evaluator
from town.path.mcp.client import CLIENT_INFO, Client
from town.path.mcp.exercises import Call, Checks, Named
from town.path.mcp.http import HttpTransport
from town.path.mcp.stdio import LOG, StdioTransport
from town.path.mcp.transport import Broken, Transport

PROFILE = "mcp-probe"

# The SDK logs what it cannot parse, with tracebacks and the server's own bytes. The report says it safely.
logging.getLogger("mcp").addHandler(logging.NullHandler())
logging.getLogger("client").addHandler(logging.NullHandler())


class _Record:
    def __init__(self, run_id: str) -> None:
        self.events: list[Event] = []
        self.stage: str | None = "handshake"
        """The stage in progress, which is the subject of each event."""
        self._run_id = run_id

    def add(self, kind: str, detail: Json) -> None:
        event_id, subject = f"ev-{len(self.events) + 1}", self.stage or "server"
        self.events.append(
            Event(event_id, self._run_id, time.time(), "town-requester", kind, subject, detail)
        )

    def broke(self, broken: Broken) -> None:
        if self.stage is not None:
            self.add("mcp_broken", {"seen": broken.seen, "fix": broken.fix})
        self.stage = None


async def probe(
    transport: Transport,
    calls: Sequence[Call],
    *,
    revision: str | None,
    timeout_s: float,
    out: Path,
    spent_s: float = 0,
    read_back: Sequence[Call] = (),
    must_fail: Sequence[Call] = (),
) -> Bundle:
    """Raises `InputError`. Whatever the server does, a bundle comes within a second of the timeout.

    `spent_s` is how much of the timeout the caller has already used. The server gets at least half.
    """
    if revision is not None and revision not in KNOWN_PROTOCOL_VERSIONS:
        raise InputError(unknown("MCP revision", revision, KNOWN_PROTOCOL_VERSIONS))
    if read_back and not any(call.has_nonce for call in calls):
        raise InputError("--read-back looks for the nonces that were written. Put $nonce in a --call.")
    named = Named(calls, read_back, must_fail)
    profile = {"name": PROFILE, "transport": transport.name, "revision": revision}
    with open_writer(out, "mcp") as writer:
        started, record = time.time(), _Record(writer.run_id)
        with trio.move_on_after(max(timeout_s - spent_s, timeout_s / 2)):
            await _run_checks(transport, record, named, revision)
        record.broke(Broken(f"none within the {timeout_s:g} s allowed", "Answer sooner, or raise --timeout."))
        record.add("mcp_closed", transport.closing_facts())
        if isinstance(transport, StdioTransport):
            (writer.state_folder() / LOG).write_bytes(transport.kept_log().encode())
        writer.add_events(record.events)
        judged: Json = profile | {key: [call.tool for call in given] for key, given in vars(named).items()}
        return writer.publish(
            profile=judged,
            profile_name=PROFILE,
            created_at=started,
            participants=[{"name": "server", "role": "subject"}],
            config=_config(transport, named, revision),
            evaluator_version=evaluator.VERSION,
            stages=evaluator.evaluate(judged, writer.events()),
        )


async def _run_checks(transport: Transport, record: _Record, named: Named, revision: str | None) -> None:
    async with (
        transport.open() as streams,
        ClientSession(*streams, client_info=CLIENT_INFO, validate_tool_results=False) as session,
    ):
        try:
            for check in Checks(Client(session, transport), record.add, named, revision).in_order():
                record.stage = check.__name__
                await check()
                record.add("mcp_check_finished", {})
            record.stage = None
        except Broken as broken:
            record.broke(broken)


def _config(transport: Transport, named: Named, revision: str | None) -> Json:
    """A command, a header or an argument may hold a secret, so the recipe names them and leaves them out."""
    calls = [(option, call) for option, given in named.by_option().items() for call in given]
    needed = ["each call's arguments"] if any(call.arguments for _, call in calls) else []
    if isinstance(transport, HttpTransport):
        subject = ["--url", withhold_credentials(transport.url)]
        needed += ["the credentials"] if transport.headers or subject[1] != transport.url else []
    else:
        subject = ["--cmd", "COMMAND"]
        needed.append("the server's command")
    words = ["mcp", "test", *subject, *flags({"--revision": revision})]
    for option, call in calls:
        words += [option, f"{call.tool}=ARGUMENTS" if call.arguments else call.tool]
    return rerun_config(words, needed)
