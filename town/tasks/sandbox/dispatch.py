"""Which worker gets which run. Nothing here waits.

An idle worker is sent whatever is ready, so batches grow with the load and no timer holds a run back.
If a batch outlasts its slice, everything behind the running step goes to other workers. A run that must
stop while it is running takes its worker with it, and whatever else was there starts again elsewhere.
"""

from __future__ import annotations

from collections import OrderedDict
from itertools import islice
from time import monotonic

from protocol.atl import AtlError
from protocol.atl.errors import OUT_OF_MEMORY
from town.tasks.sandbox.backlog import SLICE_S, Backlog, Lane
from town.tasks.sandbox.messages import Answer, Defined, Done, Need, Reply, Stipulated, Yielded
from town.tasks.sandbox.run import Run

_BATCH_RUNS = 256
_BATCH_BYTES = 128 << 10


def past_deadline(run: Run, hint: str | None = None) -> AtlError:
    return AtlError("limit", f"the task did not finish within {run.timeout_s:g} s", hint)


class Dispatcher:
    def __init__(self, parallel: int) -> None:
        self.backlogs: list[Backlog] = []
        self.lanes: dict[int, Lane] = {}
        self._parallel = parallel
        self._ready: OrderedDict[Lane, None] = OrderedDict()

    # What callers do

    def submit(self, run: Run) -> None:
        lane = self.lanes.get(run.agent.key)
        if lane is None:
            lane = self.lanes[run.agent.key] = Lane(run.agent.key)
            self._ready[lane] = None
        lane.runs.append(run)
        self.feed()

    def resume(self, run: Run, need: Need, failures: dict[str, str]) -> None:
        """Go on after the caller's task has fetched what `need` asked for."""
        lane, run.wanted = self.lanes[run.agent.key], None
        if lane.backlog is None:
            self._release(lane)
        else:
            self._answer(lane.backlog, run, run.answer_from_memory(need, failures))
        self.feed()

    def stop(self, run: Run, error: AtlError | None = None) -> None:
        """End a run early, wherever it is. With no `error`, its caller is gone and its facts go too."""
        lane = self.lanes.get(run.agent.key)
        if lane is None or run not in lane.runs:
            return
        if (backlog := lane.backlog) and run in backlog.sent:
            backlog.channel.kill()
            self._vacate(backlog)
        elif backlog and run in backlog.suspended:
            backlog.drop(run)
            lane.backlog = None
        lane.runs.remove(run)
        if error and not run.cancelled:
            run.conclude(Done.failed(error))
        if lane.backlog is None:
            self._release(lane)

    def patrol(self) -> None:
        """Call this often: it enforces deadlines, and frees runs from workers that are held up."""
        now_s = monotonic()
        for backlog in list(self.backlogs):
            if backlog.sent:
                backlog.channel.drain()  # Only then is the first of `sent` known to be running.
            if backlog.sent and now_s > backlog.until_s:
                self._relieve(backlog, now_s)
        runs = (run for lane in self.lanes.values() for run in lane.runs)
        for run in [run for run in runs if now_s > run.deadline_s and not run.wanted]:
            self.stop(run, past_deadline(run))
        self.feed()

    # What workers do

    def receive(self, backlog: Backlog, reply: Reply, size_bytes: int) -> None:
        if type(reply) is Yielded:
            if reply.batch == backlog.batch:
                self._take_back(backlog, keep=0)
            return
        run = backlog.sent[0]
        if run.cancelled:
            self.stop(run)
        elif type(reply) is Done:
            self._done(backlog, run, reply)
        elif type(reply) is Need:
            self._suspend(backlog, run, reply)
        elif type(reply) is Stipulated:
            backlog.remembered_bytes += size_bytes
            try:
                run.stipulate(reply, size_bytes)
            except AtlError as error:
                self.stop(run, error)
        elif type(reply) is Defined:
            run.defined = reply.functions

    def lose(self, backlog: Backlog, error: AtlError | None = None) -> None:
        """A worker has failed. Other agents may be the cause, so what it was running gets one more try."""
        if backlog not in self.backlogs:
            return
        running = backlog.sent[0] if backlog.sent else None
        self._vacate(backlog)
        if running:
            running.strikes += 1
            if running.strikes > 1:
                hint = "It may need too much memory, or nest its values too deeply."
                self.stop(running, error or AtlError("limit", "the task ended two worker processes", hint))
        self.feed()

    def _done(self, backlog: Backlog, run: Run, done: Done) -> None:
        if done.error and done.error[:2] == ("limit", OUT_OF_MEMORY):
            backlog.channel.kill()
            self.lose(backlog, AtlError(*done.error))
            return
        backlog.sent.popleft()
        backlog.suspended.discard(run)
        backlog.step_began_s = monotonic()
        lane = self.lanes[run.agent.key]
        lane.runs.popleft()
        run.conclude(done)
        if not backlog.sent or backlog.sent[0].agent is not run.agent:
            lane.window = min(lane.window * 8, _BATCH_RUNS)
            self._release(lane)

    def _suspend(self, backlog: Backlog, run: Run, need: Need) -> None:
        while backlog.sent and backlog.sent[0].agent is run.agent:
            backlog.sent.popleft()
        backlog.suspended.add(run)
        began_s, backlog.step_began_s = backlog.step_began_s, monotonic()
        run.spent_s += backlog.step_began_s - began_s
        self.lanes[run.agent.key].window = 1
        if answer := run.answer_from_memory(need, {}):
            self._answer(backlog, run, answer)
        else:
            run.wanted = need
            run.wake()

    def _answer(self, backlog: Backlog, run: Run, answer: Answer | None) -> None:
        assert answer, "everything that was missing has been fetched"
        run.answer = answer
        backlog.answered.append(run)

    # Moving runs

    def feed(self) -> None:
        """Send what is ready to workers that are idle."""
        idle = [backlog for backlog in self.backlogs if not backlog.sent]
        if not idle:
            return
        held_up = self.held_up
        # Where there is one runaway there may be more. Spreading out finds twice as many with each slice.
        room = self._parallel + held_up - (len(self.backlogs) - len(idle) - held_up)
        lanes_max = len(self._ready) // len(idle) + 1 if held_up else _BATCH_RUNS
        for backlog in idle:
            starting = self._take_ready(backlog, lanes_max) if self._ready and room > 0 else []
            if starting or backlog.answered:
                backlog.send(starting)
                room -= 1

    @property
    def held_up(self) -> int:
        return len([backlog for backlog in self.backlogs if backlog.held_up and backlog.sent])

    def _take_ready(self, backlog: Backlog, lanes_max: int) -> list[Run]:
        runs: list[Run] = []
        size_bytes = 0
        for _ in range(min(lanes_max, len(self._ready))):
            if len(runs) >= _BATCH_RUNS or size_bytes > _BATCH_BYTES:
                break
            lane, _ = self._ready.popitem(last=False)
            lane.backlog = backlog
            for run in islice(lane.runs, lane.window):
                runs.append(run)
                if (size_bytes := size_bytes + len(run.encoded)) > _BATCH_BYTES:
                    break
        return runs

    def _release(self, lane: Lane) -> None:
        """Make a lane free for any worker, or forget it if it has no runs left."""
        lane.backlog = None
        if not lane.runs:
            self._ready.pop(lane, None)
            del self.lanes[lane.key]
        elif not lane.runs[0].wanted:
            self._ready[lane] = None

    def _restart(self, run: Run) -> None:
        """Put a run's lane at the head of the queue."""
        lane = self.lanes[run.agent.key]
        run.rewind()
        self._release(lane)
        if lane in self._ready:
            self._ready.move_to_end(lane, last=False)

    def _take_back(self, backlog: Backlog, keep: int) -> None:
        """Take back steps that the worker will not begin."""
        while len(backlog.sent) > keep:
            run = backlog.sent.pop()
            if run in backlog.suspended:
                backlog.answered.append(run)
            elif not backlog.sent or backlog.sent[-1].agent is not run.agent:
                self._restart(run)

    def _relieve(self, backlog: Backlog, now_s: float) -> None:
        backlog.held_up = True
        self._take_back(backlog, keep=1)
        # A suspended run moves once waiting has cost as much as starting again would.
        for run in [
            run for run in backlog.answered if now_s - backlog.step_began_s > max(SLICE_S, run.spent_s)
        ]:
            backlog.drop(run)
            self._restart(run)

    def _vacate(self, backlog: Backlog) -> None:
        self.backlogs.remove(backlog)
        for run in (*reversed(backlog.sent), *backlog.suspended):
            self._restart(run)
        backlog.sent.clear()
