"""What an agent holds, as plain data. Store it as JSON: MessagePack has no room for ATL's long integers."""

from __future__ import annotations

import heapq
import itertools
import math
import time
from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import Any, Literal

import msgspec

from protocol.signing import Signer
from protocol.transcripts import Fact, Facts, Kind, sign_fact
from town.tasks.sandbox.messages import NULL, Program, Stipulated

_serials = itertools.count(1)


class Dropped(msgspec.Struct, frozen=True, omit_defaults=True):
    functions: list[str] = []
    stipulations: list[str] = []
    exhibits: list[str] = []


class Change(msgspec.Struct, omit_defaults=True):
    """What one run or import adds. Applying an agent's changes in order rebuilds it."""

    programs: list[Program] = []
    facts: list[Fact] = []
    refetched: list[str] = []
    """Uris whose exhibit in `facts` replaces the one that is held."""
    packed: dict[str, msgspec.Raw] = {}
    lines: list[str] = []
    dropped: Dropped | None = None
    """A change that drops does nothing else."""

    def __bool__(self) -> bool:
        return bool(self.programs or self.facts or self.packed or self.lines or self.dropped)


class AgentState(msgspec.Struct, dict=True):
    """Change it only through `apply`, since workers keep replicas of it."""

    seed: str
    """The signing key, in hex. It is a secret."""
    programs: list[Program] = []
    facts: Facts = msgspec.field(default_factory=Facts)
    packed: dict[str, msgspec.Raw] = {}
    """Stipulations that a transcript would alter or leave out, as they really are."""
    version: Literal[1] = 1

    @classmethod
    def new(cls) -> AgentState:
        return cls(Signer.generate().seed_hex)

    def __repr__(self) -> str:
        return f"<AgentState {self.signer.public_hex}>"

    @cached_property
    def signer(self) -> Signer:
        return Signer.from_hex(self.seed)

    @cached_property
    def functions(self) -> dict[str, str]:
        """The source that defines each."""
        return {name: program.source for program in self.programs for name in program.functions}

    @cached_property
    def key(self) -> int:
        """Tells this object from every other in the process, even a copy."""
        return next(_serials)

    @cached_property
    def revision(self) -> int:
        """Moves on when a replica could be wrong, rather than only incomplete."""
        return 0

    @cached_property
    def ttl_s(self) -> float | None:
        """For its stipulations."""
        return None

    @cached_property
    def _expiries(self) -> list[tuple[float, Kind, str]]:
        """A heap. An entry outlives a fact that is replaced."""
        held = (*self.facts.exhibits.values(), *self.facts.stipulations.values())
        return sorted((fact.expires_at, fact.kind, fact.name) for fact in held if fact.expires_at < math.inf)

    def sign(self, kind: Kind, name: str, value: Any, ttl_s: float | None = None) -> Fact:
        """A stipulation may rest on any fact in sight, so it expires no later than the first of those."""
        now_s = time.time()
        if kind == "stipulation":
            bounds = [
                self.ttl_s or math.inf,
                *(expires_at - now_s for expires_at, _, _ in self._expiries[:1]),
            ]
            ttl_s = min(bounds) if min(bounds) < math.inf else None
        return sign_fact(self.signer, kind, name, value, now_s, ttl_s)

    def note_expiry(self, fact: Fact) -> None:
        """Of a fact that it holds, or that a task is loading for it."""
        if (expires_at := fact.expires_at) < math.inf:
            heapq.heappush(self._expiries, (expires_at, fact.kind, fact.name))

    def stand_in(self, programs: Sequence[Program], stipulations: Iterable[str]) -> AgentState:
        """An agent with the same key, these functions, those of its stipulations, and no exhibits."""
        other = AgentState(self.seed, list(programs))
        other.signer = self.signer
        for name in stipulations:
            if name in self.facts.stipulations:
                other.facts.stipulations[name] = self.facts.stipulations[name]
            if name in self.packed:
                other.packed[name] = self.packed[name]
        return other

    def expired(self, among: Iterable[tuple[float, Kind, str]] | None = None) -> Change | None:
        """The change that would drop the facts whose time is up."""
        names: dict[Kind, set[str]] = {"exhibit": set(), "stipulation": set()}
        for _, kind, name in self._expiries if among is None else among:
            if (fact := self.facts.of_kind(kind).get(name)) and fact.expires_at <= time.time():
                names[kind].add(name)
        dropped = Dropped([], sorted(names["stipulation"]), sorted(names["exhibit"]))
        return Change(dropped=dropped) if any(names.values()) else None

    def drop_expired(self) -> None:
        heap, due = self._expiries, []
        while heap and heap[0][0] <= time.time():
            due.append(heapq.heappop(heap))
        if due and (change := self.expired(due)):
            self.apply(change)

    def stipulation(self, name: str) -> Stipulated | None:
        if name in self.packed:
            return Stipulated(name, NULL, self.packed[name])
        fact = self.facts.stipulations.get(name)
        return None if fact is None else Stipulated(name, fact.json, NULL)

    def apply(self, change: Change) -> Change:
        """Take a change whose facts are already verified, and return the part of it that was new."""
        if change.dropped:
            self._drop(change.dropped)
            return change
        programs = [program for program in change.programs if self._define(program)]
        replaced = [uri for uri in change.refetched if self.facts.exhibits.pop(uri, None)]
        packed = {name: raw.copy() for name, raw in change.packed.items() if self.stipulation(name) is None}
        facts = self.facts.add([fact for fact in change.facts if not self._hides(fact)], change.lines)
        self.packed |= packed
        for fact in facts:
            self.note_expiry(fact)
        if replaced or len(facts) < len(change.facts) or len(packed) < len(change.packed):
            self.revision += 1
        return Change(programs, facts, change.refetched, packed, change.lines)

    def _drop(self, dropped: Dropped) -> None:
        for uri in dropped.exhibits:
            self.facts.exhibits.pop(uri, None)
        for name in dropped.stipulations:
            self.facts.stipulations.pop(name, None)
            self.packed.pop(name, None)
        self._undefine(set(dropped.functions))
        self.revision += 1

    def _undefine(self, names: set[str]) -> None:
        older = [(each.source, tuple(n for n in each.functions if n not in names)) for each in self.programs]
        self.programs = [Program(source, kept) for source, kept in older if kept]
        for name in names:
            self.functions.pop(name, None)

    def _hides(self, fact: Fact) -> bool:
        """Whether a stipulation with no transcript form came first."""
        held_only_packed = fact.name in self.packed and fact.name not in self.facts.stipulations
        return held_only_packed and fact.kind == "stipulation"

    def _define(self, program: Program) -> bool:
        names = set(program.functions)
        if all(self.functions.get(name) == program.source for name in names):
            return False
        if any(name in self.functions for name in names):
            self._undefine(names)
            self.revision += 1
        self.programs.append(program)
        self.functions.update(dict.fromkeys(program.functions, program.source))
        return True
