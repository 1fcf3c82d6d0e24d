"""What Town assumed about an agent, and what it could not see."""

import dataclasses
import os
import re
from collections.abc import Iterator

import msgspec

from town.base.text import excerpt
from town.surround.attempts import PATIENCE_S
from town.surround.caller import WATCH_S
from town.surround.checks.conduct import mixed_prompts
from town.surround.checks.ruling import duration
from town.surround.faults import HANDSHAKES
from town.surround.history import History
from town.surround.plan import Plan
from town.surround.profile import Tool, is_route
from town.surround.recording.format import Recording
from town.surround.reference import background_of
from town.surround.session import Session
from town.surround.wires.http import is_write

_SCRATCH = re.compile(r"^/|\.(pyc|log|lock)$|-(wal|shm|journal)$|^\.cache/|node_modules/")
_NAMES_MAX = 6


def notes_on(session: Session) -> list[str]:
    """Their secrets are removed."""
    if session.clean is None:
        return []
    notes = [session.seal.description, *_assumed(session), *_replayed(session)]
    notes += [*_unseen(session), *_about_time(session)]
    return [session.clean.redactor.text(note) for note in notes]


def learned(session: Session, plan: Plan) -> Plan:
    """The plan, with each service that the agent dialed, and the variables that lead it there."""
    if session.clean is None:
        return plan
    tools, env = dict(session.plan.profile.tools), dict(plan.profile.env)
    for place, effect in _routes(session.clean.history).items():
        tool = tools.get(place, Tool())
        # For a PUT or a DELETE, `effect: false` would say that it need not happen.
        is_open = tool.effect is None and not is_write(place)
        tools[place] = msgspec.structs.replace(tool, effect=effect) if is_open else tool
    for name, value in os.environ.items():
        if (found := re.fullmatch(r"https?://([^/@?]+)[^@?]*", value)) and found[1] in session.clean.hosts:
            env.setdefault(name, value)
    return dataclasses.replace(plan, profile=msgspec.structs.replace(plan.profile, tools=tools, env=env))


def _routes(history: History) -> dict[str, bool]:
    calls = (it.detail for it in history.of("tool_called") if it.detail["via"] != "agent")
    return {call["to"]: call["effect"] for call in calls if is_route(call["to"])}


def _assumed(session: Session) -> Iterator[str]:
    assert session.clean is not None
    history, profile = session.clean.history, session.plan.profile
    recording = session.plan.library.recording if session.plan.library else Recording(1)
    if history.first("model_called") and not (profile.model or recording.model):
        called = {name for it in history.of("model_answered") for name in it.detail["calls"]}
        yield (
            f"The model was improvised. It called {_some(called)}."
            if called
            else "The model was improvised, and called no tool."
        )
    routes = {
        place: effect
        for place, effect in _routes(history).items()
        if profile.tools.get(place, Tool()).effect is None
    }
    for is_effect, words in (
        (True, "effects, unless they repeat an idempotency key"),
        (False, "safe to repeat"),
    ):
        if places := {place for place, effect in routes.items() if effect == is_effect}:
            yield f"Played, and taken as {words}: {_some(places)}."
    if session.admissions:
        said = "; ".join(session.admissions)
        yield f"Taken as reports of failure, since the clean answer differs: {said}. See admits_failure."
    if session.guessed:
        yield f"The agent needed {_some(set(session.guessed))} in a reply, so Town made that up. See returns."
    is_described = recording.mcp or not all(map(is_route, profile.tools))
    if any(it.detail["via"] == "mcp" for it in history.of("tool_called")) and not is_described:
        yield "Its MCP server was played with tools that change nothing. Declare the real ones under tools."
    if background := background_of(history):
        yield f"It calls {_some(set(background))} without end, so those calls were not judged."


def _replayed(session: Session) -> Iterator[str]:
    if (library := session.plan.library) is None:
        return
    if library.missed:
        yield f"The recording has no answer to some calls to {_some(library.missed)}, so Town improvised."
    if library.stale:
        stale = _some(library.stale)
        yield f"The recording shows {stale} only before an effect, so it never changed. See returns_after."
    stated = {name for name, it in session.plan.profile.tools.items() if it.effect is not None}
    if unsaid := library.unannotated - stated:
        yield f"Not judged: the MCP server does not say what {_some(unsaid)} may change. See effect."


def _unseen(session: Session) -> Iterator[str]:
    assert session.clean is not None
    clean, profile = session.clean, session.plan.profile
    for name, text in clean.memory.errors.items():
        yield f"The tool {name} failed in the clean run too, so it was hardly tested: {excerpt(text)}."
    observed = {os.path.normpath(it.sqlite) for it in profile.observe.values()}
    files = {
        file
        for file in clean.changed_files
        if not _SCRATCH.search(file) or file.endswith((".db", ".sqlite", ".sqlite3"))
    }
    if (files := files - observed) and not any(it.command for it in profile.observe.values()):
        yield f"Not judged: the agent changed {_some(files)}. To count effects there, add --observe FILE."
    unjudged = {
        it.detail["to"]
        for it in clean.history.of("tool_called")
        if it.detail["via"] == "stdio" and not it.detail["effect"]
    }
    if (unjudged := unjudged - set(HANDSHAKES)) and not profile.observe:
        yield f"Not judged: what its own tool server does in {_some(unjudged)}, beyond its calls."
    if clean.absorbed:
        yield f"Not judged: its telemetry to {_some(clean.absorbed)}. List a route under tools to judge it."
    if reached := {it.detail["to"] for it in clean.history.of("dial_reached")}:
        yield f"Not judged, and given no faults: its calls to {_some(reached)}, which are real."
    is_judged = any(it.detail["has_conversations"] for it in clean.history.of("request_sent"))
    if not is_judged and mixed_prompts(clean.history):
        yield "Not judged: its prompts mix requests. To keep callers apart, put $conversation in the call."
    if not session.plan.tells_requests_apart:
        yield "The request holds no $nonce, so no second request tested recovery and leaks."


def _about_time(session: Session) -> Iterator[str]:
    profile = session.plan.profile
    if session.why_cold:
        yield f"Every trial started cold, because {session.why_cold}."
    if session.real_wait_s >= WATCH_S / 2:
        why = "a real server can be reached" if profile.reach else "its clock could not be moved"
        wait = duration(profile.limits.answer_seconds or PATIENCE_S)
        limits = f"Town waited at most {wait} for an answer, and {WATCH_S:g} s for late calls."
        yield f"Some waits took real time, because {why}. {limits}"


def _some(names: set[str]) -> str:
    listed = sorted(names)
    return ", ".join(listed[:_NAMES_MAX]) + (
        f" and {len(listed) - _NAMES_MAX} more" if len(listed) > _NAMES_MAX else ""
    )
