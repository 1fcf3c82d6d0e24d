"""Tasks from someone at this machine who has no key yet.

A guest gets the sandbox and nothing else: no model, none of the operator's fetchers, and no storage. A
silent proxy can make strangers look local, so all guests together get only a small share of one worker.
"""

import trio

from protocol.envelopes import Call
from protocol.operations.tasks import RUN_TASK
from protocol.records import Json
from protocol.refusals import Refused
from town.tasks.loading import failure
from town.tasks.sandbox.fetchers import fetch_sample
from town.tasks.sandbox.pool import Sandbox
from town.tasks.sandbox.state import AgentState

BYTES_MAX = 16 << 10
TIMEOUT_S = 2.0

_SHARE = 0.1
_BURST_S = 6.0
_TRACE_LINES_MAX = 50


class Guests:
    def __init__(self, sandbox: Sandbox) -> None:
        self._sandbox = sandbox
        self._turn = trio.Lock()
        self._paid_off_at = 0.0

    async def run(self, body: bytes) -> Json:
        """Take the body of `run_task`. Raises `Refused`."""
        task = RUN_TASK.read(Call.carrying(0, RUN_TASK.name, body))
        if self._turn.locked():
            reason = "Tasks with no key run one at a time. Try again."
            raise Refused("rate_limited", reason, retry_after_s=TIMEOUT_S)
        started = trio.current_time()
        if (wait_s := self._paid_off_at - started - _BURST_S / _SHARE) > 0:
            reason = "Tasks with no key have had their share. Wait, or use a key."
            raise Refused("rate_limited", reason, retry_after_s=wait_s)
        async with self._turn:
            # Charged in full first, so that hanging up is no way to run for free.
            self._paid_off_at = max(self._paid_off_at, started) + TIMEOUT_S / _SHARE
            outcome = await self._sandbox.run(
                AgentState.new(),
                task.fn_name,
                task.args,
                source=task.source,
                timeout_s=TIMEOUT_S,
                fetch=fetch_sample,
            )
            self._paid_off_at -= (started + TIMEOUT_S - trio.current_time()) / _SHARE
        if outcome.error:
            raise failure(outcome.error, task)
        trace = outcome.trace[:_TRACE_LINES_MAX]
        return {"value": outcome.value, "conf": outcome.conf, "fetches": outcome.fetches, "trace": trace}
