"""Taking verified facts into an agent or a pool."""

from msgspec import Struct

from protocol.envelopes import encode
from protocol.transcripts import Fact

PAGE_BYTES = 2 << 20
"""A page of tasks or facts ends before it would pass this, unless its first item does."""

# Even an empty line takes memory.
_LINE_BYTES = 16


class Offer(Struct, frozen=True):
    """Facts whose signatures were checked before they reached the shard, which must stay quick."""

    facts: list[Fact]
    lines: list[str]


def stored_size(facts: list[Fact], lines: list[str]) -> int:
    """What these count for in a quota."""
    return sum(len(encode(fact)) for fact in facts) + sum(len(line.encode()) + _LINE_BYTES for line in lines)
