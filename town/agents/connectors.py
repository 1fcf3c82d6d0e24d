"""Connectors: the ways in which a user says who plays a role."""

import shlex
from dataclasses import dataclass
from typing import Literal, cast, get_args

from town.base.errors import InputError
from town.base.text import unknown

Kind = Literal["scripted", "cmd", "external", "a2a", "llm"]

_PLACEHOLDERS = {"cmd": "COMMAND", "a2a": "URL"}
_EXAMPLES = {"cmd": 'cmd:"python my_agent.py"', "a2a": "a2a:http://127.0.0.1:8940"}


@dataclass(frozen=True, repr=False)
class Connector:
    """Its `target` (a command, a URL or a model) may hold a secret, so it goes in no record."""

    kind: Kind = "scripted"
    target: str = ""

    @property
    def placeholder(self) -> str | None:
        """The word that stands for a target which may hold a secret."""
        return _PLACEHOLDERS.get(self.kind)

    @property
    def public(self) -> str:
        """As `--agent` takes it, but safe to record."""
        return f"{self.kind}:{self.placeholder or self.target}".removesuffix(":")

    @property
    def argv(self) -> list[str]:
        """A command's words, split as a shell would split them. No shell is run."""
        try:
            return shlex.split(self.target)
        except ValueError as error:
            raise InputError(f"the agent's command cannot be split into words: {error}.") from None


def parse_connector(text: str) -> Connector:
    """Read `scripted`, `external`, `cmd:COMMAND`, `a2a:URL`, `llm` or `llm:MODEL`. Raises `InputError`."""
    word, _, target = text.strip().partition(":")
    kind, target = word.lower(), target.strip()
    if kind not in get_args(Kind):
        if " " in word or "/" in word or "." in word:
            raise InputError(f"a command needs the prefix cmd:, as in {_EXAMPLES['cmd']}.")
        raise InputError(unknown("connector", word, get_args(Kind)))
    if kind in _EXAMPLES and not target:
        raise InputError(f"the connector {kind} needs a target, as in {_EXAMPLES[kind]}.")
    if kind in ("scripted", "external") and target:
        raise InputError(f"the connector {kind} takes nothing after its name.")
    return Connector(cast("Kind", kind), target)
