"""What the trials of one command share: the seal, the clean run's lessons, and a template to start from."""

import os
import re
import shutil
import time
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import asynccontextmanager
from dataclasses import replace
from functools import partial
from itertools import dropwhile, pairwise

import msgspec
import trio

from actors import open_background
from town.base.errors import InputError, TownError
from town.base.text import excerpt
from town.evidence.verdicts import verdict_of
from town.surround import checks
from town.surround.attempts import new_nonce
from town.surround.checks.answers import is_guessed, without_nonces
from town.surround.drivers import Conversation, Message
from town.surround.guesses import missing_field
from town.surround.history import FIRST, Recorder, conversation_of
from town.surround.plan import Plan
from town.surround.play import Lessons, Played, launch_in, play
from town.surround.reference import background_of, reference_of
from town.surround.seal import Destination, Process, Reach, Sandbox, Seal, open_seal
from town.surround.seal.guest.town_guest.commands import is_python
from town.surround.seal.hooked import HookSeal
from town.surround.seal.kernel import KernelSeal
from town.surround.seal.sandbox import Launch, SealRefused
from town.surround.seal.warm import Template

OnStep = Callable[[Recorder], object]

_GUESSES_MAX = 6
_ADMISSIONS_MAX = 3
_HOOKED = re.compile(r"node(js)?|np[mx]|pnpm|yarn|tsx|uvx?|poetry|pdm|pipenv")


class Session:
    def __init__(self, plan: Plan, seal: Seal, nursery: trio.Nursery, *, warm: bool) -> None:
        self.plan = plan.with_faults([])
        """With what the clean run showed that services must return."""
        self.seal = seal
        self.clean: Played | None = None
        self.guessed: list[str] = []
        self.admissions: list[str] = []
        """The shortest few answers that were guessed to report a failure."""
        self.why_cold = ""
        self.real_wait_s = 0.0
        self._nursery = nursery
        self._lessons = Lessons()
        self._clean_passes = False
        self._may_warm = warm and plan.profile.speed_up
        self._candidate: Template | None = None
        self._template: Template | None = None
        self._keeping = trio.CancelScope()
        self._learning, self._warming = trio.Lock(), trio.Lock()
        # A trial that skips its waits only computes, and more of those than cores gain nothing.
        self._cores = trio.CapacityLimiter((os.cpu_count() or 1) + 1)

    async def run(self, plan: Plan, *, cold: bool = False, on_step: OnStep = bool) -> Played:
        """The first run with no faults is the clean run. Any other is made after it, and judged by it."""
        async with self._learning:
            if self.clean is None:
                self.clean = await self._learn(bool if plan.profile.faults else on_step)
                if not plan.profile.faults:
                    return self.clean
        if not self._clean_passes:
            return self.clean
        if not cold:
            await self._warm_up()
        learned = replace(plan, profile=msgspec.structs.replace(plan.profile, tools=self.plan.profile.tools))
        return await self._play(learned, None if cold else self._template, on_step)

    async def _learn(self, on_step: OnStep) -> Played:
        if self._may_warm and isinstance(self.seal, KernelSeal):
            self._may_warm, self._candidate = False, Template(self.seal, new_nonce())
            self._nursery.start_soon(self._keep, self._candidate)
        learning = self._candidate.learning if self._candidate else {}
        while True:
            began = time.monotonic()
            clean = await self._play(self.plan, None, on_step, learning)
            if len(self.guessed) == _GUESSES_MAX or not (better := missing_field(clean)):
                break
            self.guessed.append(better[0])
            self.plan = replace(self.plan, profile=better[1])
        self._clean_passes = _passes(clean)
        times = time.monotonic() - began, _longest_step_s(clean)
        self._lessons = Lessons(reference_of(clean.history), clean.memory, clean.housekeeping, *times)
        return clean

    async def _warm_up(self) -> None:
        async with self._warming:
            template, self._candidate = self._candidate, None
            limit_s = max(self.plan.profile.limits.start_seconds, 10 * self._lessons.real_s)
            try:
                if template is not None and await template.finish(limit_s):
                    assert self.clean is not None
                    warm = await self._play(self.plan, template, bool)
                    if not _passes(warm) or _outline(warm) != _outline(self.clean):
                        raise SealRefused("a warm start made its clean run go differently")
                    self._template = template
            except SealRefused as refusal:
                self.why_cold = str(refusal)
            if self._template is None:
                self._keeping.cancel()

    async def _keep(self, template: Template) -> None:
        def launch(sandbox: Sandbox, nonce: str) -> Launch:
            first = self.plan.profile.conversation[0]
            request = Message(first.request, nonce, Conversation(nonce)).text
            return launch_in(sandbox, self.plan, request if first.call == "command" else "", nonce)

        with self._keeping:
            await template.keep(launch)

    async def _play(
        self, plan: Plan, template: Template | None, on_step: OnStep, env: Mapping[str, str] = {}
    ) -> Played:
        async def start(launch: Launch, nonce: str) -> Process:
            if template is not None and template.fits(launch, nonce):
                return await template.start(sandbox, launch, nonce)
            return await sandbox.start(replace(launch, env={**launch.env, **env}))

        turn = object()
        await self._cores.acquire_on_behalf_of(turn)
        try:
            async with self.seal.sandbox() as sandbox:
                sandbox.clock.on_real_wait = partial(self._make_room, turn)
                played = await play(plan, sandbox, self._lessons, start, on_step)
        except SealRefused as refusal:
            raise TownError(f"the seal failed: {refusal}.") from None
        finally:
            self._make_room(turn)
        self.real_wait_s = max(self.real_wait_s, played.real_wait_s)
        history, redactor = played.history, played.redactor
        texts = (without_nonces(history, it.answer.text) for it in history.answers if is_guessed(history, it))
        known = {*self.admissions, *(excerpt(redactor.text(text).strip()) for text in texts)}
        self.admissions = sorted(known, key=lambda it: (len(it), it))[:_ADMISSIONS_MAX]
        return played

    def _make_room(self, turn: object) -> None:
        if turn in self._cores.statistics().borrowers:
            self._cores.release_on_behalf_of(turn)


@asynccontextmanager
async def open_session(plan: Plan, *, warm: bool) -> AsyncIterator[Session]:
    """Raises `InputError` for a program that no seal here can hold."""
    profile = plan.profile
    reach = Reach([Destination(*it) for it in profile.reached])
    async with (
        open_seal(plan.directory, reach, kernel=profile.seal != "hooks") as seal,
        open_background() as nursery,
    ):
        if isinstance(seal, HookSeal) and not _takes_hooks(plan.argv[0]):
            if profile.seal != "none":
                raise InputError(
                    f"only Python and Node agents can be sealed, because {seal.why}. "
                    "With --unsealed it runs anyway, and may reach the real network."
                )
            seal.description = f"The agent was NOT sealed, because {seal.why}. Town saw only what came to it."
        yield Session(plan, seal, nursery, warm=warm)


def _passes(played: Played) -> bool:
    return verdict_of([ruling.stage for ruling in checks.rulings(played.history)]) == "passed"


def _longest_step_s(played: Played) -> float:
    asked = dropwhile(lambda event: event.kind != "request_sent", played.history.events)
    return max((later.at - earlier.at for earlier, later in pairwise(asked)), default=0.0)


def _outline(played: Played) -> list[tuple[str, str]]:
    background = background_of(played.history)
    events = played.history.of("tool_called", "model_called", "effect_committed")
    events = [it for it in events if conversation_of(it.detail["request"]) == FIRST]
    places = [(it.kind, it.detail.get("to") or it.detail["tool"]) for it in events]
    return sorted(it for it in places if it[1] not in background)


def _takes_hooks(program: str) -> bool:
    """A Python or Node interpreter, a runner for one, or a script that names one."""
    if is_python(program) or _HOOKED.fullmatch(os.path.basename(program)):
        return True
    with open(shutil.which(program) or program, "rb") as file:
        return (
            re.match(rb"#![^\n]*(python|node)|#!/bin/sh\n'''exec' [^\n]*python", file.read(512)) is not None
        )
