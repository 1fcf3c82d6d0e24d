"""ATL, the sandboxed task language: parser, compiler and interpreter. `spec/atl/` defines it.

    agent = Interpreter(fetch, on_fact=record)
    agent.define('fn main(uri):\\n  X f = load(uri)\\n  D f.revenue * 2')
    result = agent.call("main", ["acme"])   # Result(value=2160, conf=8, trace=[...])

Everything is synchronous and does no I/O. Every fault of a program is an `AtlError`. `check(source)` finds
what can be found without running. `protocol.atl.cases` judges conformance cases.

`Limits` bounds loops, depth and each value's size, but not time or total memory. Untrusted source belongs
in a process that can be killed, even for `check`: `town.tasks.sandbox` is that. Parsing raises the
process's recursion limit to fit `Limits`.

The host's callbacks
--------------------
- `fetch(uris)` gets distinct uris that the agent does not hold, and returns a mapping from uri to JSON
  value. A uri that is absent, or maps to `FetchFailed(reason)`, is an error that the program can catch.
  `refetch`, if given, serves the program's `refetch()`, so that the host can bypass its own caches.
- `on_fact(finished)` is called as each fact is finished, before the program goes on, so that facts outlive
  a killed process. A second exhibit for one uri comes from `refetch()` and replaces the first.
- `recall(name)` is asked before a stipulation is computed, and may give back what `on_fact` once got.

A callback may raise `AtlError` to fail the program. Any other exception passes through `call` unchanged.
With `restore` for its functions, `fetch` and `recall` let an agent move at the cost of what it then uses.
"""

from protocol.atl.errors import AtlError, ErrorClass
from protocol.atl.interpreter import Checkpoint, Interpreter, Result
from protocol.atl.limits import DEFAULT_LIMITS, Limits
from protocol.atl.programs import check
from protocol.atl.runtime.packing import Packed
from protocol.atl.runtime.state import Fetch, FetchFailed, Finished
from protocol.atl.runtime.tags import Conf
from protocol.atl.syntax.tree import Program

__all__ = [
    "DEFAULT_LIMITS",
    "AtlError",
    "Checkpoint",
    "Conf",
    "ErrorClass",
    "Fetch",
    "FetchFailed",
    "Finished",
    "Interpreter",
    "Limits",
    "Packed",
    "Program",
    "Result",
    "check",
]
