"""The one error that ATL reports, in four classes."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Literal

ErrorClass = Literal["syntax", "security", "runtime", "limit"]

OUT_OF_MEMORY = "the program ran out of memory"


class AtlError(Exception):
    """A program's failure. `line` is its `#N` number if it has one, else its position in the source."""

    def __init__(
        self, error_class: ErrorClass, message: str, hint: str | None = None, line: int | None = None
    ) -> None:
        super().__init__(message)
        self.error_class: ErrorClass = error_class
        # A message can quote the program's text, and must still be sendable as UTF-8.
        self.message = message.encode(errors="backslashreplace").decode()
        self.hint = hint
        self.line = line
        self.trace: list[str] = []

    @property
    def catchable(self) -> bool:
        """Whether ATL's `try` may handle it."""
        return self.error_class == "runtime"

    def to_json(self) -> dict[str, str | int | None]:
        return {"class": self.error_class, "message": self.message, "line": self.line, "hint": self.hint}

    def __str__(self) -> str:
        place = "" if self.line is None else f" on line {self.line}"
        advice = f". {self.hint}" if self.hint else ""
        return f"{self.error_class} error{place}: {self.message}{advice}"


class LoopCapReached(AtlError):
    """The only limit that a program may catch."""

    def __init__(self, iterations: int) -> None:
        hint = "Check the loop's exit, or use a comprehension."
        super().__init__("limit", f"a loop may run at most {iterations:,} times", hint)

    @property
    def catchable(self) -> bool:
        return True


class AmbiguousField(AtlError):
    """The program's own mistake. A `try` meant for a failed fetch would turn it into a wrong value."""

    @property
    def catchable(self) -> bool:
        return False


def over_limit(what: str, limit: int, unit: str) -> AtlError:
    return AtlError("limit", f"{what} would exceed {limit:,} {unit}")


def did_you_mean(name: str, known: Iterable[str]) -> str | None:
    from difflib import get_close_matches

    matches = get_close_matches(name[:100], list(known), n=1)
    return f"Did you mean {matches[0]!r}?" if matches else None
