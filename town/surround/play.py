"""Playing one trial: a sandbox, the agent inside it, the boundary around it, and the caller."""

import math
import shlex
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from functools import partial

import trio

from actors import Notice, Policy, open_background, open_supervisor
from town.base.programs import Output
from town.base.redaction import Redactor
from town.surround import environment, stdio
from town.surround.agent import Agent, Died
from town.surround.attempts import new_nonce
from town.surround.boundary import Boundary
from town.surround.caller import Caller
from town.surround.drivers import drivers_for
from town.surround.drivers.door import open_door
from town.surround.history import Recorder, Reference
from town.surround.observer import Observer
from town.surround.plan import Plan
from town.surround.responders.model import Memory, Model
from town.surround.responders.recorded import Playbacks
from town.surround.responders.recorded_model import RecordedModel
from town.surround.responders.services import Services
from town.surround.seal import Process, Sandbox
from town.surround.seal.environment import sealed_environment
from town.surround.seal.guest.town_guest.commands import with_hooks
from town.surround.seal.sandbox import Launch
from town.surround.server import Server
from town.surround.wires.table import wires_for

_PORT = 7071
"""For `$port`. No other trial shares the network, or else a hook changes it."""


@dataclass
class Lessons:
    """What the clean run teaches those that follow."""

    reference: Reference | None = None
    memory: Memory | None = None
    housekeeping: set[str] = field(default_factory=set)
    real_s: float = 0.0
    longest_step_s: float = 0.0
    """The most real time between two events, once the agent had been asked."""


@dataclass
class Played:
    history: Recorder
    redactor: Redactor
    output: bytes = b""
    memory: Memory = field(default_factory=Memory)
    housekeeping: set[str] = field(default_factory=set)
    changed_files: list[str] = field(default_factory=list)
    hosts: set[str] = field(default_factory=set)
    absorbed: set[str] = field(default_factory=set)
    real_wait_s: float = 0.0


def places_in(sandbox: Sandbox, request: str, nonce: str) -> dict[str, str]:
    own = {"http": sandbox.address, "mcp": f"{sandbox.address}/mcp", "model": f"{sandbox.address}/v1"}
    return own | {"port": str(_PORT), "state": str(sandbox.state), "request": request, "nonce": nonce}


def launch_in(sandbox: Sandbox, plan: Plan, request: str, nonce: str) -> Launch:
    profile, places = plan.profile, places_in(sandbox, request, nonce)
    env = {**plan.inherited, **environment.declared(profile, places)}
    argv = with_hooks([environment.fill(word, places) for word in plan.argv])
    return Launch(
        argv, sealed_environment(sandbox, env, clock=profile.speed_up and not profile.reach), Output()
    )


async def play(
    plan: Plan,
    sandbox: Sandbox,
    lessons: Lessons,
    start: Callable[[Launch, str], Awaitable[Process]],
    on_step: Callable[[Recorder], object],
) -> Played:
    """`start` is given a launch and its nonce. If cancelled, it leaves the processes to the sandbox."""
    profile, clock, seal = plan.profile, sandbox.clock, sandbox.seal
    played = Played(history := Recorder(profile), plan.redactor())
    history.agent_time = lambda: clock.now
    history.record("agent_sealed", {"seal": seal.kind, "reach": profile.reach})
    if lessons.reference is not None:
        history.record("clean_run_seen", lessons.reference)
    clock.skips, clock.housekeeping = profile.speed_up and not profile.reach, set(lessons.housekeeping)
    allowed = profile.improvise if seal.kind == "kernel" else [*(profile.improvise or ()), *profile.tools]
    model, services = Model(profile, allowed, lessons.memory), Services(plan.openapi)
    playbacks = Playbacks(plan.library, plan.redactor()) if plan.library else None
    if playbacks and playbacks.library.recording.model and not profile.model:
        model = RecordedModel(profile, allowed, lessons.memory, playbacks)
    boundary = Boundary(history, clock, model, services, played.redactor)
    server = Server(sandbox, boundary, wires_for(boundary, sandbox.address, playbacks))
    server.tape = plan.tape
    sandbox.on_stdio = partial(stdio.relay, boundary)
    nonce, crashes = new_nonce(), list[BaseException]()

    def on_notice(notice: Notice) -> None:
        """Any crash but a planned death is Town's own failure."""
        if notice.kind == "crashed" and notice.error and not isinstance(notice.error, Died):
            crashes.append(notice.error)
            agent.failed.set()

    def launch(request: str, its_nonce: str) -> Launch:
        return launch_in(sandbox, plan, request, its_nonce)

    policy = Policy(restarts_max=len(profile.faults) + 3, backoff_s=0)
    async with (
        open_door(sandbox) as door,
        open_supervisor(policy, name="agent", observer=on_notice) as supervisor,
    ):
        agent = Agent(sandbox, history, supervisor, launch, start)
        drivers = drivers_for(profile, agent, door)
        observer = Observer(
            sandbox,
            history,
            launch("", nonce).env,
            lambda text, it: environment.fill(text, places_in(sandbox, "", it)),
        )
        busy_s = max(profile.limits.start_seconds, 10 * lessons.longest_step_s)
        caller = Caller(agent, boundary, drivers, observer, busy_s)
        caller.on_step = partial(on_step, history)

        async def call() -> None:
            for name, command in profile.agents.items():
                server.agents[name.lower()] = await agent.start_beside(name, with_hooks(shlex.split(command)))
            await caller.run(nonce, tells_requests_apart=plan.tells_requests_apart and not plan.tape)
            agent.failed.set()

        with trio.move_on_after(plan.timeout_s or math.inf) as timeout:
            async with open_background() as background:
                background.start_soon(call)
                await agent.failed.wait()
        if crashes:
            raise crashes[0]
        if timeout.cancelled_caught:
            history.record("run_cut_short", {"reason": f"The run's {plan.timeout_s:g} s ran out."})
        is_scripted = profile.model or isinstance(model, RecordedModel)
        if allowed == [] and model.memory.offered and not is_scripted and profile.improvise is None:
            history.record("tools_withheld", {"offered": ", ".join(sorted(model.memory.offered))})
        # What the agent does while it is being stopped is not part of the run.
        history.close()
        played.changed_files = await sandbox.changed_files() if lessons.reference is None else []
    played.output, played.memory, played.housekeeping = agent.output.kept, model.memory, caller.housekeeping
    played.real_wait_s, played.hosts, played.absorbed = clock.real_wait_s, boundary.hosts, boundary.absorbed
    return played
