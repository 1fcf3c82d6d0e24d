"""One Surround run, from a plan to its stages and its bundle."""

import dataclasses
import math
import time
from contextlib import suppress
from functools import partial
from pathlib import Path

import trio

from actors import open_background
from protocol.records import Event, Stage, Verdict
from town.agents.a2a.client import Connection
from town.base.http import new_client
from town.evidence.bundle import Bundle
from town.evidence.verdicts import verdict_of
from town.evidence.writer import BundleWriter, open_writer
from town.path.probe import REQUESTER, OnProgress, Probe
from town.surround.backstage import Backstage
from town.surround.caller import Caller
from town.surround.checks import v1 as evaluator
from town.surround.plan import AGENT, Plan
from town.surround.served import serve_backstage
from town.surround.subject import AgentFailed, Subject

OUTPUT_FILE = f"{AGENT}.log"
"""The agent's stdout and stderr, in the bundle's private folder."""


@dataclasses.dataclass(frozen=True)
class Trial:
    stages: list[Stage]
    events: list[Event]
    bundle: Bundle | None
    """None if the trial passed, and passes were not to be kept."""

    @property
    def verdict(self) -> Verdict:
        return verdict_of(self.stages)


def run_trial(
    plan: Plan,
    out: Path,
    *,
    keep_passed: bool = True,
    on_progress: OnProgress | None = None,
) -> Trial:
    """Write a bundle under `out`, whatever the agent does. Raises `InputError` if `out` is unusable."""
    run = partial(run_trial_async, plan, out, keep_passed=keep_passed, on_progress=on_progress)
    # Ctrl-C goes to the main task, so the agent is stopped in order.
    return trio.run(run, restrict_keyboard_interrupt_to_checkpoints=True)


async def run_trial_async(
    plan: Plan,
    out: Path,
    *,
    keep_passed: bool = True,
    on_progress: OnProgress | None = None,
) -> Trial:
    """As `run_trial`. If cancelled, it leaves no process and no bundle."""
    profile, created_at = plan.profile, time.time()
    with open_writer(out, "surround") as writer:
        probe = Probe(writer.run_id, profile.exchange)
        probe.subject = AGENT
        if on_progress is not None:
            probe.step_ended = lambda: on_progress(evaluator.evaluate(profile.record(), probe.events))
        probe.step_ended()
        events = await _play(plan, probe, writer)
        stages = evaluator.evaluate(profile.record(), events)
        if not keep_passed and verdict_of(stages) == "passed":
            return Trial(stages, events, None)
        writer.add_intents(probe.intents)
        writer.add_events(events)
        name = next((event.detail["name"] for event in events if event.kind == "card_retrieved"), "")
        bundle = writer.publish(
            profile=profile.record(),
            profile_name=profile.name,
            created_at=created_at,
            participants=[{"name": REQUESTER, "role": "requester"}, {"name": AGENT, "role": "subject"}],
            config={"subject": f"{name or AGENT} (surrounded)", **plan.rerun()},
            evaluator_version=evaluator.VERSION,
            stages=stages,
        )
        return Trial(stages, events, bundle)


async def _play(plan: Plan, probe: Probe, writer: BundleWriter) -> list[Event]:
    backstage, state = Backstage(plan.profile, probe), writer.state_folder() / AGENT
    state.mkdir()
    recorded = None
    async with new_client() as http, serve_backstage(backstage) as servers:
        subject = Subject(plan, probe, Connection(http, math.inf))
        places = dataclasses.asdict(servers.addresses) | {"state": str(state)}
        with suppress(AgentFailed):
            async with open_background() as tasks:
                tasks.start_soon(subject.keep_running, places)
                with trio.move_on_after(plan.timeout_s or math.inf) as timeout:
                    await subject.launched.wait()
                    await servers.open_doors(with_mcp=plan.uses("mcp"))
                    await Caller(backstage, subject, probe, tasks).run()
                if timeout.cancelled_caught:
                    reason = f"The run's {plan.timeout_s:g} s ran out."
                    probe.record("run_cut_short", {"reason": reason}, observer="town")
                # What the agent does while it is being stopped is not part of the run.
                recorded = len(probe.events)
    (writer.state_folder() / OUTPUT_FILE).write_bytes(subject.output.kept)
    return probe.events[:recorded]
