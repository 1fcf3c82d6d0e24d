"""One Track run, from a plan to a bundle."""

import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import trio

from actors import Notice, Policy, Restart, open_supervisor
from protocol import mailbox as m
from protocol.grants import PinnedIdentity, issue_grant
from protocol.operations import Nothing, runs
from protocol.records import Json, Stage
from protocol.refusals import Refused
from town.agents.ticket import Ticket
from town.base.errors import TownError
from town.base.redaction import Redactor
from town.coordinator.runs.admission import session_for
from town.coordinator.runs.evidence import Evidence
from town.coordinator.runs.machine import RunMachine
from town.coordinator.stores import StoreError
from town.evidence.bundle import Bundle
from town.evidence.writer import BundleWriter, open_writer
from town.track import checks as evaluator
from town.track.casting import Part, cast
from town.track.checks.faults import HARNESS_FAULTS
from town.track.checks.history import History
from town.track.daemon import RunDaemon, open_run_daemon
from town.track.ending import quiet_allowed_s
from town.track.gate import DaemonPlan
from town.track.plan import Plan
from town.track.players import Died, Hosted, Participant

# An agent's DEADLINE falls this long before the run's, so that it can leave in good order.
_DEADLINE_MARGINS_S = {"seller": 5.0, "buyer": 15.0}
_SHORT_RUN_S = 20.0


@dataclass(frozen=True)
class Hooks:
    on_ticket: Callable[[Ticket], object] = lambda ticket: None
    """Given the ticket of each participant that joins from outside."""
    on_progress: Callable[[list[Stage]], object] | None = None
    """Given the stages as they stand, after each change, and less often in a long run."""


def output_file(state_folder: Path, name: str) -> Path:
    """Where a participant's stdout and stderr are kept."""
    return state_folder / f"{name}.log"


async def run_track(plan: Plan, out: Path, hooks: Hooks = Hooks()) -> Bundle:
    """Raises `InputError` or `TownError`. If cancelled, no process and no bundle is left."""
    profile, created_at = plan.found.profile, time.time()
    deadline = trio.current_time() + plan.total_s
    parts = [cast(plan, name) for name in profile.roles]
    redactor = Redactor((secret for part in parts for secret in part.secrets), public=profile.record())
    with open_writer(out, "track", redactor) as writer:
        with tempfile.TemporaryDirectory(dir=writer.state_folder()) as scratch:
            killers = {part.name: part.player.kill for part in parts if part.player}
            network = not all(isinstance(part.player, Hosted) for part in parts)
            daemon_plan = DaemonPlan(writer.run_id, profile, Path(scratch, "run.db"), killers, network)
            try:
                async with open_run_daemon(daemon_plan) as daemon:
                    await _Run(plan, parts, daemon, writer, hooks, Path(scratch)).play(deadline)
            except (Refused, StoreError) as error:
                raise TownError(f"the run could not be recorded: {error}") from None
        for part in parts:
            if part.player and part.player.output.size:
                output_file(writer.state_folder(), part.name).write_bytes(
                    redactor.bytes(part.player.output.kept)
                )
        notes = sorted({note for part in parts for note in part.notes})
        return writer.publish(
            profile=profile.record(),
            profile_name=profile.name,
            created_at=created_at,
            participants=[_described(plan, part) for part in parts],
            config={"wire": plan.wire, **plan.rerun()} | ({"notes": notes} if notes else {}),
            evaluator_version=evaluator.VERSION,
            stages=evaluator.evaluate(profile.record(), writer.events()),
        )


def _described(plan: Plan, part: Part) -> Json:
    profile = plan.found.profile
    return {
        "name": part.name,
        "role": profile.roles[part.name],
        "capabilities": profile.capabilities.get(part.name, []),
        "runtime": plan.connector(part.name).kind,
        "release": part.release,
    }


class _Run:
    def __init__(
        self,
        plan: Plan,
        parts: list[Part],
        daemon: RunDaemon,
        writer: BundleWriter,
        hooks: Hooks,
        scratch: Path,
    ) -> None:
        self._plan = plan
        self._parts = parts
        self._daemon = daemon
        self._writer = writer
        self._hooks = hooks
        self._scratch = scratch
        self._history = History(plan.found.profile)
        self._evidence = Evidence(daemon.scopes.store, writer.run_id)
        self._judge_again_at = 0
        self._news = trio.Event()
        self._failure: BaseException | None = None

    async def play(self, deadline: float) -> None:
        tickets = await self._issue_tickets()
        for fault in self._plan.found.profile.named_faults:
            for part in self._parts if fault in HARNESS_FAULTS else ():
                if self._plan.connector(part.name).kind != "scripted":
                    await self._record("harness_fault_due", part.name, {"fault": fault})
        policy = Policy(restarts_max=len(self._plan.found.profile.faults) + 3, backoff_s=0)
        with self._daemon.scopes.store.watching(self._evidence.reader.scope, lambda _: self._news.set()):
            async with open_supervisor(policy, name="participants", observer=self._on_notice) as supervisor:
                for part, ticket in zip(self._parts, tickets, strict=True):
                    if part.player is None:
                        self._hooks.on_ticket(ticket)
                    else:
                        life = partial(Participant, part.player, ticket, self._daemon, self._record)
                        await supervisor.spawn(part.name, life, restart=Restart.TRANSIENT)
                for part in self._parts:
                    if part.player is not None:
                        await part.player.started.wait()
                await self._daemon.serve_http()
                if reason := await self._follow(deadline):
                    await self._record("run_cut_short", self._writer.run_id, {"reason": reason})
        await self._daemon.scopes.call(RunMachine, self._writer.run_id, runs.FINISH, Nothing())
        await self._take_news()

    async def _issue_tickets(self) -> list[Ticket]:
        plan, run_id = self._plan, self._writer.run_id
        profile = plan.found.profile
        identities: dict[str, PinnedIdentity] = {}
        grants: dict[str, str] = {}
        for name in profile.roles if plan.identity else ():
            from town.evidence.identity import pin_identity

            controller, identities[name] = await pin_identity(name)
            credentials = issue_grant(controller, run_id, now=time.time(), lifetime_s=plan.total_s + 60)
            grants[name] = credentials.to_text()
            self._writer.redactor.add("key", credentials.session_private)
        created = await self._daemon.create_run(m.CreateRun(profile.record(), identities, plan.subject))
        for token in created.join_tokens.values():
            self._writer.redactor.add("token", token)
            self._writer.redactor.add("token", session_for(token))
        tickets = []
        for name, role in profile.roles.items():
            # The journal of Town's own agent holds what the other sent it, secrets included.
            is_users = plan.connector(name).kind in ("cmd", "external")
            state_dir = (self._writer.state_folder() if is_users else self._scratch) / name
            state_dir.mkdir()
            deadline_s = plan.total_s - (_DEADLINE_MARGINS_S[role] if plan.total_s >= _SHORT_RUN_S else 0)
            if plan.connector(name).kind in ("scripted", "llm"):
                deadline_s = plan.total_s + _SHORT_RUN_S  # The runner stops it. This is for a dead runner.
            token, grant = created.join_tokens[name], grants.get(name, "")
            tickets.append(Ticket(self._daemon.url, run_id, name, state_dir, token, grant, deadline_s))
        return tickets

    async def _follow(self, deadline: float) -> str | None:
        """Record events until the run has shown all that it will. Says why, if it had to be cut short."""
        last_event_at = trio.current_time()
        while True:
            self._news = trio.Event()
            if self._failure is not None:
                raise self._failure
            if await self._take_news():
                last_event_at = trio.current_time()
                await self._react()
            quiet_s, is_due = quiet_allowed_s(self._plan, self._history)
            with trio.move_on_at(min(deadline, last_event_at + quiet_s)) as waiting:
                await self._news.wait()
            if not waiting.cancelled_caught:
                continue
            if not is_due:
                return None
            if deadline <= last_event_at + quiet_s:
                return f"The run's {self._plan.total_s:g} s ran out."
            return f"Nothing happened for {quiet_s:g} s; give --timeout to wait longer."

    async def _take_news(self) -> bool:
        happened = False
        async for events, intents in self._evidence:
            self._writer.add_intents(intents)
            for event in self._writer.add_events(events):
                self._history.add(event)
                happened = True
        return happened

    async def _react(self) -> None:
        history = self._history
        if (bare := history.of("grant_required")) and not history.of("harness_refused_grant"):
            reason = "it tried to join with its bare token"
            await self._record("harness_refused_grant", bare[0].subject, {"reason": reason})
        # Judging reads the whole history, so a long one is judged again only once it has grown by a tenth.
        if self._hooks.on_progress is not None and len(history.deliveries) >= self._judge_again_at:
            self._judge_again_at = len(history.deliveries) * 11 // 10
            self._hooks.on_progress(evaluator.judge(history))

    async def _record(self, kind: str, subject: str, detail: Json) -> None:
        event = m.NewEvent("runner", kind, subject, detail)
        await self._daemon.scopes.call(RunMachine, self._writer.run_id, runs.ADD_EVENT, event)

    def _on_notice(self, notice: Notice) -> None:
        """Any crash but a participant's planned death is Town's own failure."""
        if notice.kind == "crashed" and not isinstance(notice.error, Died):
            self._failure = notice.error
            self._news.set()
