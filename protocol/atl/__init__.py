"""ATL, the sandboxed task language: parser, compiler and interpreter. `spec/atl/` defines it.

    agent = Interpreter(fetch, on_fact=record)
    agent.define('fn main(uri):\\n  X f = load(uri)\\n  D f.revenue * 2')
    result = agent.call("main", ["acme"])   # Result(value=2160, conf=8, trace=[...])

Everything is synchronous and does no I/O. Every fault of a program is an `AtlError` with
`error_class`, `message`, `line`, `hint`, `trace` and `to_json()`. `check(source)` finds what can be found
without running, and its result lists `warnings`. `protocol.atl.cases` reads and judges conformance cases.

The host's part
---------------
- **Time and memory.** `Limits` bounds loops, depth and each value's size, but not time or total memory.
  Run untrusted source, `define` and `check` included, in a process that has a memory cap and can be killed.
  `MemoryError` and `RecursionError` become class `limit`; report a process that dies the same way.
  Parsing raises the process's recursion limit to fit `Limits`.
- **`fetch(uris)`** gets distinct uris that the agent does not hold, and returns a mapping from uri to JSON
  value. A uri that is absent, or maps to `FetchFailed(reason)`, is an error that the program can catch.
  `refetch`, if given, serves the program's `refetch()` instead, so that the host can bypass its own caches.
- **`on_fact(fact)`** is called as each `Fact(kind, name, value)` is finished, before the program goes on, so
  facts outlive a killed process. A second exhibit for one uri comes from `refetch()` and replaces the first.
  A stipulation with no JSON form is not announced and lives only in this interpreter.
- A callback may raise `AtlError` to fail the program. Any other exception passes through `call` unchanged.

Moving an agent
---------------
Its state is `sources`, `exhibits` and `stipulations`, all JSON data; the last two have a transcript's form.
`define` each source in order, then `inherit(exhibits, stipulations)`. Parsed and compiled programs are
cached in the process, and an exhibit is not touched until it is loaded.

Authoring
---------
    mark = agent.checkpoint()
    try:
        agent.define(model_source, authored=True)   # Warnings become errors.
        result = agent.call(name, args)
    except AtlError as error:
        withdrawn = agent.rollback(mark)            # Functions and stipulations go; exhibits stay.

`on_fact` has already announced the withdrawn stipulations, so hold an attempt's until it succeeds.
"""

from protocol.atl.errors import AtlError, ErrorClass
from protocol.atl.interpreter import Checkpoint, Interpreter, Result
from protocol.atl.limits import DEFAULT_LIMITS, Limits
from protocol.atl.programs import check
from protocol.atl.runtime.state import Fact, Fetch, FetchFailed
from protocol.atl.runtime.tags import Conf
from protocol.atl.syntax.tree import Advice, Program

__all__ = [
    "DEFAULT_LIMITS",
    "Advice",
    "AtlError",
    "Checkpoint",
    "Conf",
    "ErrorClass",
    "Fact",
    "Fetch",
    "FetchFailed",
    "Interpreter",
    "Limits",
    "Program",
    "Result",
    "check",
]
