"""What a screen can ask for: one `town` command, so that whatever is clicked can be typed."""

import shlex
from dataclasses import dataclass

PASTED = "pasted-openapi.yaml"


def split_typed(text: str) -> tuple[str, ...]:
    try:
        return tuple(shlex.split(text))
    except ValueError:  # A quote is still open.
        return tuple(text.split())


@dataclass(frozen=True)
class Action:
    command: str
    argument: str = ""
    options: tuple[tuple[str, str], ...] = ()
    """Each a name without its dashes, and a value."""
    pasted: str | None = None
    """A document that stands for the file in `argument`."""
    more: tuple[str, ...] = ()
    """Further words, as they were typed."""
    agent: tuple[str, ...] = ()
    """The agent's own command, which follows `--`."""

    @classmethod
    def of(cls, command: str, argument: str = "", *options: tuple[str, str]) -> "Action":
        """Leave out the options that are blank, as the fields of a form often are."""
        return cls(command, argument, tuple((name, value) for name, value in options if value))

    def words(self) -> list[str]:
        options = [word for name, value in self.options for word in (f"--{name}", value)]
        options += [*self.more, "--", *self.agent] if self.agent else self.more
        if self.argument.startswith("-"):
            return [self.command, *options, "--", self.argument]
        return [self.command, *([self.argument] if self.argument else []), *options]

    def __str__(self) -> str:
        return shlex.join(["town", *self.words()])
