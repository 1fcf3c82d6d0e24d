"""A pool's tasks: the queue, who holds each, and what follows a failure.

A task's holder is one agent of one identity.
"""

from msgspec import Raw, json

from protocol import pools as p
from protocol import tasks as t
from protocol.envelopes import encode
from protocol.operations import Nothing, pools, tasks
from protocol.refusals import Refused
from town.base.text import excerpt
from town.coordinator.admissions import PAGE_BYTES
from town.coordinator.machine import Wait, handles
from town.coordinator.pools import calls, facts
from town.coordinator.pools.access import Access
from town.coordinator.pools.calls import member_of
from town.coordinator.pools.state import NULL, UNFINISHED, Task

CHANGE, WORK = "\0change", "\0work"
"""Topics to wait on. Every other is a uri."""
TASK_BYTES = 64
"""What a task counts for in a quota, beside its id and arguments."""

_LAPSED = "Its lease lapsed: the worker died, or did not renew."
_NO_ARGS = Raw(b"[]")

Held = t.CompleteTask | t.RenewTask | t.ReleaseTask | p.FailTask


class Claims(Access):
    @handles(calls.ADD)
    def add(self, caller: str, request: p.AddTasks) -> calls.Stored:
        state, function = self.state, request.function
        offered = {new.task_id: Raw(encode(new.args)) for new in request.tasks}
        for task_id, args in offered.items():
            self._refuse_reuse(task_id, args)
        changed = {
            task_id: args
            for task_id, args in offered.items()
            if not (task := state.tasks.get(task_id))
            or not (task.done or (task.args == args and self._function_of(task) == function))
        }
        if not changed:
            return calls.Stored(0, 0)
        before = len(state.tasks)
        self.enrol(caller)
        self.record(queued := facts.Queued(function, changed))
        return calls.Stored(len(state.tasks) - before, len(encode(queued)) + TASK_BYTES * len(changed))

    def _refuse_reuse(self, task_id: str, args: Raw) -> None:
        """Otherwise the result for the old arguments would pass for that of the new."""
        task = self.state.tasks.get(task_id)
        if not task or task.args in (args, NULL) or self.state.state_of(task_id) not in ("done", "claimed"):
            return
        if json.decode(task.args) != json.decode(args):
            reason = (
                f"The task {excerpt(task_id)} was begun with other arguments. Use a new id or a new pool."
            )
            raise Refused("task_reused", reason, task_id=task_id)

    @handles(tasks.CLAIM_TASK)
    def claim(self, caller: str, request: t.ClaimTask) -> t.TaskClaim:
        task = self.state.tasks.get(request.task_id)
        if task and (it := self._status(request.task_id)).state != "open":
            return t.TaskClaim(
                False, task.agent, task.done, None, it.lease_expires_at, task.parked, it.retry_at
            )
        won = self._grant(caller, request.task_id, request.agent, request.lease_s)
        return t.TaskClaim(True, request.agent, False, won.fence, won.expires_at)

    @handles(calls.TAKE)
    def take(self, caller: str, request: calls.Take) -> p.Next:
        queue = self.state.queue
        if (task_id := queue.first_open(request.needs_function)) is None:
            return p.Next(None, queue.is_finished(request.needs_function))
        fence, task = (
            self._grant(caller, task_id, request.agent, request.lease_s).fence,
            self.state.tasks[task_id],
        )
        args = _NO_ARGS if task.args == NULL else task.args
        expires_at, function = self.now + request.lease_s, self._function_of(task)
        return p.Next(p.Assignment(task_id, args, fence, task.failures + 1, expires_at, function), False)  # type: ignore[arg-type]

    @handles(calls.AWAIT_WORK)
    def await_work(self, _caller: str, request: calls.AwaitWork) -> Wait | None:
        queue, needs_function = self.state.queue, request.needs_function
        if queue.count("open", needs_function) or (queue.is_finished(needs_function) and not request.forever):
            return None
        return Wait(WORK)

    @handles(calls.WITHOUT_FUNCTION)
    def without_function(self, _caller: str, _request: Nothing) -> int:
        return sum(self.state.queue.counts[state, False] for state in UNFINISHED)

    @handles(tasks.RENEW_TASK)
    def renew(self, caller: str, request: t.RenewTask) -> t.TaskStatus:
        self._unfinished_task_of(caller, request)
        self.record(facts.Renewed(request.task_id, self.now + request.lease_s))
        return self._status(request.task_id)

    @handles(tasks.RELEASE_TASK)
    def release(self, caller: str, request: t.ReleaseTask) -> t.TaskStatus:
        task = self._unfinished_task_of(caller, request)
        self.record(facts.Reopened(request.task_id, task.fence, "released"))
        return self._status(request.task_id)

    @handles(calls.COMPLETE)
    def complete(self, caller: str, request: t.CompleteTask) -> calls.Completion:
        task = self._task_of(caller, request)
        if not (replayed := task.done):
            self.record(facts.Completed(request.task_id, task.agent, task.fence, Raw(encode(request.result))))
        return calls.Completion(self._status(request.task_id), replayed)

    @handles(pools.FAIL_TASK)
    def fail(self, caller: str, request: p.FailTask) -> t.TaskStatus:
        task = self._unfinished_task_of(caller, request)
        wait_s = self.state.settings.wait_s_after(task.failures + 1, request.retry_after_s)
        self.record(facts.Reopened(request.task_id, task.fence, "failed"))
        error = request.error[: p.ERROR_CHARACTERS_MAX]
        self._count_failure(request.task_id, error, wait_s if request.retry else None)
        return self._status(request.task_id)

    @handles(pools.RETRY_TASKS)
    def retry(self, _caller: str, request: p.RetryTasks) -> p.Retried:
        held = self.state.tasks
        named = held if request.task_ids is None else dict.fromkeys(request.task_ids)
        parked = [task_id for task_id in named if task_id in held and held[task_id].parked]
        for task_id in parked:
            self.record(facts.Unparked(task_id))
        return p.Retried(len(parked))

    @handles(pools.POOL_PROGRESS)
    def progress(self, _caller: str, request: p.WatchPool) -> p.Progress | Wait:
        queue, changes = self.state.queue, self.state.changes
        if request.seen == changes:
            return Wait(CHANGE)
        count = queue.count
        counts = count("open"), count("claimed"), count("waiting"), count("parked"), count("done")
        return p.Progress(len(queue.order), *counts, queue.is_finished(), changes)

    @handles(tasks.POOL_STATUS)
    def status(self, _caller: str, request: p.ReadPool) -> p.PoolStatus:
        state, page, size, following = self.state, dict[str, t.TaskStatus](), 0, None
        for place in range(request.after, len(state.queue.order)):
            task_id = state.queue.order[place]
            if request.state in (None, state.queue.places[task_id][0]):
                task = state.tasks[task_id]
                size += len(task_id) + len(task.result) + len(task.error or "")
                if request.limit and page and (len(page) == request.limit or size > PAGE_BYTES):
                    following = place
                    break
                page[task_id] = self._status(task_id)
        held = len(state.facts.exhibits) + len(state.facts.stipulations)
        return p.PoolStatus(page, held, state.settings, state.owner, state.guests, following)

    def end_leases(self) -> None:
        state = self.state
        while (due := state.leases.next_expiry())[0] <= self.now:
            task = state.tasks[due[1]]
            self.record(facts.Reopened(due[1], task.fence, "lapsed"))
            if task.args != NULL:  # Or a task that kills its worker would kill them all, for ever.
                self._count_failure(due[1], _LAPSED, 0)
        while (due := state.backoffs.next_expiry())[0] <= self.now:
            self.record(facts.Rested(due[1]))

    def wake_watchers(self) -> None:
        self.woken.add(CHANGE)
        if self.state.queue.count("open") or self.state.queue.is_finished(needs_function=True):
            self.woken.add(WORK)

    def _grant(self, caller: str, task_id: str, agent: str, lease_s: float | None) -> facts.Won:
        identity = self.enrol(caller)
        won = facts.Won(
            task_id, identity, agent, self.state.leases.next_fence(), lease_s and self.now + lease_s
        )
        self.record(won)
        return won

    def _count_failure(self, task_id: str, error: str, wait_s: float | None) -> None:
        spent = self.state.tasks[task_id].failures + 1 >= self.state.settings.attempts
        self.record(facts.Failed(task_id, error, None if spent or wait_s is None else self.now + wait_s))

    def _function_of(self, task: Task) -> p.TaskFunction | None:
        return None if task.function is None else self.state.functions[task.function]

    def _task_of(self, caller: str, request: Held) -> Task:
        """The task, if this agent holds it or completed it."""
        task = self.state.tasks.get(request.task_id)
        held = task is not None and (task.done or request.task_id in self.state.leases.live)
        if task and request.fence is not None and not (held and request.fence == task.fence):
            raise Refused("stale_fence", task_id=request.task_id)
        if not (task and held):
            raise Refused("not_claimed", task_id=request.task_id)
        if (task.identity, task.agent) != (member_of(caller).identity, request.agent):
            raise Refused("not_holder", task_id=request.task_id, holder=task.agent)
        return task

    def _unfinished_task_of(self, caller: str, request: Held) -> Task:
        if (task := self._task_of(caller, request)).done:
            raise Refused("not_claimed", "This task is done, and done is final.", task_id=request.task_id)
        return task

    def _status(self, task_id: str) -> t.TaskStatus:
        state, task = self.state, self.state.tasks[task_id]
        lease, backoff = state.leases.live.get(task_id), state.backoffs.live.get(task_id)
        return t.TaskStatus(
            state.state_of(task_id),
            task.agent if lease or task.done else None,
            task.claims,
            lease.expires_at if lease else None,
            task.result,
            task.failures,
            task.error,
            backoff.expires_at if backoff else None,
        )
