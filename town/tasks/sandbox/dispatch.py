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
from town.tasks.sandbox.desk import SLICE_S, Desk, Lane
from town.tasks.sandbox.messages import Answer, Defined, Done, Need, Reply, Stipulated, Yielded
from town.tasks.sandbox.run import Run

_BATCH_RUNS = 256
_BATCH_BYTES = 128 << 10


def past_deadline(run: Run, hint: str | None = None) -> AtlError:
    return AtlError("limit", f"the task did not finish within {run.timeout_s:g} s", hint)


class Dispatcher:
    def __init__(self, parallel: int) -> None:
        self.desks: list[Desk] = []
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
        if lane.desk is None:
            self._release(lane)
        else:
            self._answer(lane.desk, run, run.answer_from_memory(need, failures))
        self.feed()

    def stop(self, run: Run, error: AtlError | None = None) -> None:
        """End a run early, wherever it is. With no `error`, its caller is gone and its facts go too."""
        lane = self.lanes.get(run.agent.key)
        if lane is None or run not in lane.runs:
            return
        if (desk := lane.desk) and run in desk.sent:
            desk.channel.kill()
            self._vacate(desk)
        elif desk and run in desk.suspended:
            desk.drop(run)
            lane.desk = None
        lane.runs.remove(run)
        if error and not run.cancelled:
            run.conclude(Done.failed(error))
        if lane.desk is None:
            self._release(lane)

    def patrol(self) -> None:
        """Call this often: it enforces deadlines, and frees runs from workers that are held up."""
        now_s = monotonic()
        for desk in list(self.desks):
            if desk.sent:
                desk.channel.drain()  # Only then is the first of `sent` known to be running.
            if desk.sent and now_s > desk.until_s:
                self._relieve(desk, now_s)
        runs = (run for lane in self.lanes.values() for run in lane.runs)
        for run in [run for run in runs if now_s > run.deadline_s and not run.wanted]:
            self.stop(run, past_deadline(run))
        self.feed()

    # What workers do

    def receive(self, desk: Desk, reply: Reply, size_bytes: int) -> None:
        if type(reply) is Yielded:
            if reply.batch == desk.batch:
                self._take_back(desk, keep=0)
            return
        run = desk.sent[0]
        if run.cancelled:
            self.stop(run)
        elif type(reply) is Done:
            self._done(desk, run, reply)
        elif type(reply) is Need:
            self._suspend(desk, run, reply)
        elif type(reply) is Stipulated:
            desk.remembered_bytes += size_bytes
            try:
                run.stipulate(reply, size_bytes)
            except AtlError as error:
                self.stop(run, error)
        elif type(reply) is Defined:
            run.defined = reply.functions

    def lose(self, desk: Desk, error: AtlError | None = None) -> None:
        """A worker has failed. Other agents may be the cause, so what it was running gets one more try."""
        if desk not in self.desks:
            return
        running = desk.sent[0] if desk.sent else None
        self._vacate(desk)
        if running:
            running.strikes += 1
            if running.strikes > 1:
                hint = "It may need too much memory, or nest its values too deeply."
                self.stop(running, error or AtlError("limit", "the task ended two worker processes", hint))
        self.feed()

    def _done(self, desk: Desk, run: Run, done: Done) -> None:
        if done.error and done.error[:2] == ("limit", OUT_OF_MEMORY):
            desk.channel.kill()
            self.lose(desk, AtlError(*done.error))
            return
        desk.sent.popleft()
        desk.suspended.discard(run)
        desk.step_began_s = monotonic()
        lane = self.lanes[run.agent.key]
        lane.runs.popleft()
        run.conclude(done)
        if not desk.sent or desk.sent[0].agent is not run.agent:
            lane.window = min(lane.window * 8, _BATCH_RUNS)
            self._release(lane)

    def _suspend(self, desk: Desk, run: Run, need: Need) -> None:
        while desk.sent and desk.sent[0].agent is run.agent:
            desk.sent.popleft()
        desk.suspended.add(run)
        began_s, desk.step_began_s = desk.step_began_s, monotonic()
        run.spent_s += desk.step_began_s - began_s
        self.lanes[run.agent.key].window = 1
        if answer := run.answer_from_memory(need, {}):
            self._answer(desk, run, answer)
        else:
            run.wanted = need
            run.wake()

    def _answer(self, desk: Desk, run: Run, answer: Answer | None) -> None:
        assert answer, "everything that was missing has been fetched"
        run.answer = answer
        desk.answered.append(run)

    # Moving runs

    def feed(self) -> None:
        """Send what is ready to workers that are idle."""
        idle = [desk for desk in self.desks if not desk.sent]
        if not idle:
            return
        held_up = self.held_up
        # Where there is one runaway there may be more. Spreading out finds twice as many with each slice.
        room = self._parallel + held_up - (len(self.desks) - len(idle) - held_up)
        lanes_max = len(self._ready) // len(idle) + 1 if held_up else _BATCH_RUNS
        for desk in idle:
            starting = self._take_ready(desk, lanes_max) if self._ready and room > 0 else []
            if starting or desk.answered:
                desk.send(starting)
                room -= 1

    @property
    def held_up(self) -> int:
        return len([desk for desk in self.desks if desk.held_up and desk.sent])

    def _take_ready(self, desk: Desk, lanes_max: int) -> list[Run]:
        runs: list[Run] = []
        size_bytes = 0
        for _ in range(min(lanes_max, len(self._ready))):
            if len(runs) >= _BATCH_RUNS or size_bytes > _BATCH_BYTES:
                break
            lane, _ = self._ready.popitem(last=False)
            lane.desk = desk
            for run in islice(lane.runs, lane.window):
                runs.append(run)
                if (size_bytes := size_bytes + len(run.encoded)) > _BATCH_BYTES:
                    break
        return runs

    def _release(self, lane: Lane) -> None:
        """Make a lane free for any worker, or forget it if it has no runs left."""
        lane.desk = None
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

    def _take_back(self, desk: Desk, keep: int) -> None:
        """Take back steps that the worker will not begin."""
        while len(desk.sent) > keep:
            run = desk.sent.pop()
            if run in desk.suspended:
                desk.answered.append(run)
            elif not desk.sent or desk.sent[-1].agent is not run.agent:
                self._restart(run)

    def _relieve(self, desk: Desk, now_s: float) -> None:
        desk.held_up = True
        self._take_back(desk, keep=1)
        # A suspended run moves once waiting has cost as much as starting again would.
        for run in [run for run in desk.answered if now_s - desk.step_began_s > max(SLICE_S, run.spent_s)]:
            desk.drop(run)
            self._restart(run)

    def _vacate(self, desk: Desk) -> None:
        self.desks.remove(desk)
        for run in (*reversed(desk.sent), *desk.suspended):
            self._restart(run)
        desk.sent.clear()
