"""What model calls cost."""

from __future__ import annotations

from msgspec import Struct


class Tokens(Struct, frozen=True):
    input: int = 0
    output: int = 0

    def __add__(self, other: Tokens) -> Tokens:
        return Tokens(self.input + other.input, self.output + other.output)

    def __sub__(self, other: Tokens) -> Tokens:
        return self + other * -1

    def __mul__(self, times: int) -> Tokens:
        return Tokens(self.input * times, self.output * times)

    def cost(self, input_per_million: float, output_per_million: float) -> float:
        return (self.input * input_per_million + self.output * output_per_million) / 1e6


class Meter(Struct):
    """A running total. The caller holds it, so it is right after a failure or a cancellation too."""

    llm_calls: int = 0
    """Answers received."""
    reported: Tokens = Tokens()
    """The provider's own counts, never an estimate."""
    unreported: Tokens = Tokens()
    """A ceiling for requests that may have been billed but brought no counts back."""

    @property
    def at_most(self) -> Tokens:
        return self.reported + self.unreported
