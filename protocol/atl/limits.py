"""What one program may use. Time and total memory are the host's to enforce."""

from __future__ import annotations

import msgspec


class Limits(msgspec.Struct, frozen=True, forbid_unknown_fields=True, cache_hash=True):
    loop_iterations: int = 100_000
    call_depth: int = 200
    string_chars: int = 10_000_000
    container_items: int = 1_000_000
    integer_bits: int = 14_000
    source_bytes: int = 1_000_000
    nesting: int = 100
    """Levels of blocks, of an expression, and of a result or fact."""
    closures: int = 1_000
    """Lambdas and generator expressions in one `fn`."""
    result_bytes: int = 10_000_000
    """The JSON of a result, and of each fact."""
    trace_lines: int = 10_000


DEFAULT_LIMITS = Limits()
