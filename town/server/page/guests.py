"""Tasks from someone at this machine who has no key yet.

A guest gets the sandbox and nothing else: no model, none of the operator's fetchers, and no storage.
"""

import trio

from protocol.envelopes import Call
from protocol.operations.tasks import RUN_TASK
from protocol.records import Json
from protocol.refusals import Refused
from town.tasks.attempt import failure
from town.tasks.sandbox.fetchers import fetch_sample
from town.tasks.sandbox.pool import Sandbox
from town.tasks.sandbox.state import AgentState

BYTES_MAX = 16 << 10
TIMEOUT_S = 2.0

_TRACE_LINES_MAX = 50


class Guests:
    def __init__(self, sandbox: Sandbox) -> None:
        self._sandbox = sandbox
        self._turn = trio.Lock()

    async def run(self, body: bytes) -> Json:
        """Take the body of `run_task`. Raises `Refused`."""
        task = RUN_TASK.read(Call.carrying(0, RUN_TASK.name, body))
        if self._turn.locked():
            reason = "Tasks with no key run one at a time. Try again."
            raise Refused("rate_limited", reason, retry_after_s=TIMEOUT_S)
        async with self._turn:
            outcome = await self._sandbox.run(
                AgentState.new(),
                task.fn_name,
                task.args,
                source=task.source,
                timeout_s=TIMEOUT_S,
                fetch=fetch_sample,
            )
        if outcome.error:
            raise failure(outcome.error, task)
        trace = outcome.trace[:_TRACE_LINES_MAX]
        return {"value": outcome.value, "conf": outcome.conf, "fetches": outcome.fetches, "trace": trace}
