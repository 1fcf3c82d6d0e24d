"""One Surround run, from a plan to its stages and its bundle."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import msgspec
import trio

from protocol.records import Event, Stage, Verdict
from town.evidence.bundle import Bundle
from town.evidence.verdicts import verdict_of
from town.evidence.writer import open_writer
from town.surround import checks
from town.surround.checks.ruling import Ruling
from town.surround.history import AGENT, REQUESTER, History
from town.surround.notes import notes_on
from town.surround.plan import Plan
from town.surround.play import Played
from town.surround.profile import SurroundProfile
from town.surround.session import Session, open_session

OUTPUT_FILE = f"{AGENT}.log"
"""The agent's stdout and stderr, in the bundle's private folder."""

OnProgress = Callable[[list[Stage]], object]


@dataclass(frozen=True)
class Trial:
    history: History
    """As a bundle holds it, with its secrets removed."""
    rulings: list[Ruling]
    bundle: Bundle | None

    @property
    def events(self) -> list[Event]:
        return self.history.events

    @property
    def stages(self) -> list[Stage]:
        return [ruling.stage for ruling in self.rulings]

    @property
    def verdict(self) -> Verdict:
        return verdict_of(self.stages)


def run_trial(plan: Plan, out: Path, *, on_progress: OnProgress | None = None) -> Trial:
    """Write a bundle under `out`, whatever the agent does. Raises `InputError`. A clean run comes first."""

    async def run() -> Trial:
        async with open_session(plan, warm=False) as session:
            return await run_in(session, plan, out, on_progress=on_progress)

    # Ctrl-C goes to the main task, so the agent is stopped in order.
    return trio.run(run, restrict_keyboard_interrupt_to_checkpoints=True)


async def run_in(
    session: Session,
    plan: Plan,
    out: Path,
    *,
    keeps: Callable[[Verdict], bool] = lambda _: True,
    cold: bool = False,
    on_progress: OnProgress | None = None,
) -> Trial:
    """If cancelled, it leaves no process and no bundle."""

    def on_step(history: History) -> None:
        if on_progress is not None:
            on_progress([ruling.stage for ruling in checks.rulings(history)])

    created_at = time.time()
    played = await session.run(plan, cold=cold, on_step=on_step)
    history = _redacted(played)
    trial = Trial(history, checks.rulings(history), None)
    if not keeps(trial.verdict):
        return trial
    notes = notes_on(session)
    if plan.profile.faults and played is session.clean:
        notes.insert(0, "This is the clean run, which comes first. It did not pass, so no fault was tried.")
    with open_writer(out, "surround") as writer:
        stamped = partial(msgspec.structs.replace, run_id=writer.run_id)
        writer.add_intents(stamped(it, payload=played.redactor(it.payload)) for it in played.history.intents)
        writer.add_events(map(stamped, history.events))
        (writer.state_folder() / OUTPUT_FILE).write_bytes(played.redactor.bytes(played.output))
        bundle = writer.publish(
            profile=history.profile.record(),
            profile_name=history.profile.name,
            created_at=created_at,
            participants=[{"name": REQUESTER, "role": "requester"}, {"name": AGENT, "role": "subject"}],
            config={"subject": f"{history.profile.name} (surrounded)", "notes": notes, **plan.rerun()},
            evaluator_version=checks.VERSION,
            stages=trial.stages,
        )
    return Trial(history, trial.rulings, bundle)


def _redacted(played: Played) -> History:
    """The run is judged as it is recorded, so that a verifier comes to the same verdict."""
    history, redactor = played.history, played.redactor
    if not redactor.occurs_in(msgspec.json.encode([history.profile.record(), history.events])):
        return history
    events = (msgspec.structs.replace(it, detail=redactor(it.detail)) for it in history.events)
    return History(msgspec.convert(redactor(history.profile.record()), SurroundProfile), events)
