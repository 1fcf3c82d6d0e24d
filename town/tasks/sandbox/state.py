"""What an agent holds, as plain data. Store it as JSON: MessagePack has no room for ATL's long integers."""

from __future__ import annotations

import itertools
import time
from functools import cached_property
from typing import Any, Literal

import msgspec

from protocol.signing import Signer
from protocol.transcripts import Fact, Facts, Kind, sign_fact
from town.tasks.sandbox.messages import NULL, Program, Stipulated

_serials = itertools.count(1)


class Change(msgspec.Struct, omit_defaults=True):
    """What one run or import adds. Applying an agent's changes in order rebuilds it."""

    programs: list[Program] = []
    facts: list[Fact] = []
    refetched: list[str] = []
    """Uris whose exhibit in `facts` replaces the one that is held."""
    packed: dict[str, msgspec.Raw] = {}
    lines: list[str] = []

    def __bool__(self) -> bool:
        return bool(self.programs or self.facts or self.packed or self.lines)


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

    def sign(self, kind: Kind, name: str, value: Any) -> Fact:
        return sign_fact(self.signer, kind, name, value, time.time())

    def stipulation(self, name: str) -> Stipulated | None:
        if name in self.packed:
            return Stipulated(name, NULL, self.packed[name])
        fact = self.facts.stipulations.get(name)
        return None if fact is None else Stipulated(name, fact.json, NULL)

    def apply(self, change: Change) -> Change:
        """Take a change whose facts are already verified, and return the part of it that was new."""
        programs = [program for program in change.programs if self._define(program)]
        replaced = [uri for uri in change.refetched if self.facts.exhibits.pop(uri, None)]
        packed = {name: raw.copy() for name, raw in change.packed.items() if self.stipulation(name) is None}
        facts = self.facts.add([fact for fact in change.facts if not self._hides(fact)], change.lines)
        self.packed |= packed
        if replaced or len(facts) < len(change.facts) or len(packed) < len(change.packed):
            self.revision += 1
        return Change(programs, facts, change.refetched, packed, change.lines)

    def _hides(self, fact: Fact) -> bool:
        """Whether a stipulation with no transcript form came first."""
        held_only_packed = fact.name in self.packed and fact.name not in self.facts.stipulations
        return held_only_packed and fact.kind == "stipulation"

    def _define(self, program: Program) -> bool:
        names = set(program.functions)
        if all(self.functions.get(name) == program.source for name in names):
            return False
        if any(name in self.functions for name in names):
            older = [
                (each.source, tuple(n for n in each.functions if n not in names)) for each in self.programs
            ]
            self.programs = [Program(source, kept) for source, kept in older if kept]
            self.revision += 1
        self.programs.append(program)
        self.functions.update(dict.fromkeys(program.functions, program.source))
        return True
