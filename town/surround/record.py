"""`town record`: one run against the real services, kept as a recording and a profile that replays it."""

import os
from dataclasses import dataclass, replace
from pathlib import Path

import msgspec
import trio

from town.base import yaml_values
from town.base.errors import CheckFailed, InputError
from town.base.files import write_output
from town.base.programs import users_environment
from town.base.redaction import PLACEHOLDER
from town.base.text import counted
from town.evidence.bundle import Bundle
from town.surround.boundary import CALLS_MAX
from town.surround.checks.answers import DONE, claim_of
from town.surround.checks.ruling import described
from town.surround.notes import learned
from town.surround.plan import Plan, load_plan
from town.surround.play import Lessons, Played, play
from town.surround.recording.format import Recording
from town.surround.recording.library import Library
from town.surround.recording.scrubber import Scrubber
from town.surround.recording.tape import Tape, open_tape
from town.surround.recording.transcribe import transcribe
from town.surround.runner import run_in
from town.surround.session import open_session

PROFILE_FILE, RECORDING_FILE = "town.yaml", "recording.yaml"
ANSWER_SECONDS = 600.0

_HEADING = "# What real servers answered, with credentials removed. Read it before you share it.\n"
_TAIL_LINES = 10


@dataclass(frozen=True)
class Recorded:
    recording: Recording
    problems: list[str]
    replay: Bundle
    """With no network, and no faults."""

    @property
    def summary(self) -> str:
        recording = self.recording
        turns = sum(len(it.turns) + (it.say is not None) for it in recording.model)
        counts = (turns, "model turn"), (len(recording.mcp), "MCP call"), (len(recording.http), "HTTP call")
        return ", ".join(counted(*it) for it in counts if it[0])


def plan_recording(target: str, overrides: dict[str, object], folder: Path) -> Plan:
    """Raises `InputError`, before anything real is done."""
    if not (target or overrides.get("command")):
        raise InputError("say how to start the agent: town record -- COMMAND.")
    if "recording" in overrides:
        raise InputError("--recording replays a file. To choose where a new one goes, use --save DIR.")
    plan = load_plan(target, overrides=overrides | {"recording": ""})
    if (file := folder / PROFILE_FILE).exists() and not (plan.file and file.samefile(plan.file)):
        raise InputError(
            f"{file} exists. To record it again, run town record {file}, or else add --save DIR."
        )
    if not os.access(next(it for it in (folder, *folder.absolute().parents) if it.exists()), os.W_OK):
        raise InputError(f"{folder} cannot be written to. Add --save DIR.")
    return plan


def record(plan: Plan, folder: Path, out: Path) -> Recorded:
    """Raises `CheckFailed`, and writes nothing, unless the agent succeeds."""
    return trio.run(_record, plan, folder.absolute(), out, restrict_keyboard_interrupt_to_checkpoints=True)


async def _record(plan: Plan, folder: Path, out: Path) -> Recorded:
    async with open_tape() as tape:
        played = await _play_for_real(plan, tape)
    problems = [f"Town saw {it} from {host}. {it.fix}" for host, it in tape.failures.items()]
    problems += [
        "It dialed {to}, which is not HTTP. To let it through, add --reach {to}.".format(**it.detail)
        for it in played.history.of("dial_unplayed", "dial_silent")
    ]
    nonces = [it.detail["nonce"] for it in played.history.of("request_sent")]
    recording = transcribe(tape.exchanges, Scrubber(played.redactor, "".join(nonces[:1])))
    if failure := _failure(played, recording):
        tail = played.redactor.bytes(played.output).decode(errors="replace").splitlines()[-_TAIL_LINES:]
        lines = [" ".join([f"nothing was recorded: {failure}.", *problems]), *(f"  | {it}" for it in tail)]
        raise CheckFailed(played.redactor.text("\n".join(lines)))
    whole = {name: it for name, it in msgspec.to_builtins(recording).items() if it}
    write_output(folder / RECORDING_FILE, (_HEADING + yaml_values.dump(whole)).encode())
    calls = min(2 * len(tape.exchanges), CALLS_MAX)
    profile = msgspec.structs.replace(
        plan.profile,
        env=_stand_ins(plan, tape) | plan.profile.env,
        recording=str(folder / RECORDING_FILE),
        limits=msgspec.structs.replace(plan.profile.limits, calls=max(plan.profile.limits.calls, calls)),
    )
    plan = replace(plan, profile=profile, library=Library(recording))
    async with open_session(plan, warm=False) as session:
        replay = await run_in(session, plan.with_faults([]), out)
    # A profile that already names its recording is the user's, and keeps its comments.
    if not _names_it(folder):
        write_output(folder / PROFILE_FILE, learned(session, plan).as_yaml(folder))
    assert replay.bundle is not None
    return Recorded(recording, problems, replay.bundle)


async def _play_for_real(plan: Plan, tape: Tape) -> Played:
    """Real servers take real time, so none is skipped."""
    env = {name: value for name, value in plan.profile.env.items() if PLACEHOLDER not in str(value)}
    limits = plan.profile.limits
    limits = msgspec.structs.replace(limits, answer_seconds=max(limits.answer_seconds or 0, ANSWER_SECONDS))
    profile = msgspec.structs.replace(plan.profile, env=env, faults=[], speed_up=False, limits=limits)
    plan = replace(plan, profile=profile, tape=tape, inherited=users_environment())
    async with open_session(plan, warm=False) as session, session.seal.sandbox() as sandbox:
        return await play(plan, sandbox, Lessons(), lambda launch, _: sandbox.start(launch), bool)


def _stand_ins(plan: Plan, tape: Tape) -> dict[str, str | int]:
    """For the user's secret variables that the agent sent, so that it also starts where they are not set."""
    sent = "\n".join(f"{it.origin}{it.path}?{it.query} {it.headers} {it.body!r}" for it, _ in tape.exchanges)
    in_trials = plan.inherited.items()
    return {
        name: it for name, it in in_trials if PLACEHOLDER in it and (os.environ.get(name) or "\0") in sent
    }


def _failure(played: Played, recording: Recording) -> str:
    history = played.history
    if stopped := history.first("agent_failed"):
        return f"Town saw {stopped.detail['seen']}"
    if wrong := [it.answer for it in history.answers if claim_of(history, it) not in DONE]:
        return f"the agent's request failed, and Town saw {described(wrong[0])}"
    return "" if recording.model or recording.mcp or recording.http else "no real server answered the agent"


def _names_it(folder: Path) -> bool:
    file = folder / PROFILE_FILE
    return file.exists() and yaml_values.parse(file.read_bytes()).get("recording") == RECORDING_FILE
