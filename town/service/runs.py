"""Runs, as the dispatcher serves them. Most calls go straight to the run's shard."""

import re
import secrets
import sys
from typing import Any

import trio

from protocol import mailbox as m
from protocol.envelopes import Call, Reply
from protocol.operations import OPERATIONS, Access, Nothing, Operation, runs
from protocol.refusals import Refused
from town.base.shapes import ShapeError, fit
from town.base.text import unknown
from town.coordinator.runs import internal
from town.coordinator.runs.admission import hash_secret
from town.coordinator.runs.evidence import Bookmarks, Evidence
from town.coordinator.runs.machine import RunMachine
from town.coordinator.scopes import Scopes
from town.service.dispatcher import Caller, Handlers, one_by_one

_RUN_ID = re.compile("run-[0-9a-f]{12}")
_BOOKMARKED_RUNS_MAX = 512
_FORWARDED: tuple[Operation[Any, Any], ...] = (
    *(runs.JOIN, runs.PARTICIPANTS, runs.SEND, runs.CLAIM, runs.RENEW, runs.ACK),
    *(runs.SEND_MANY, runs.ACK_MANY),
    *(runs.ADD_EVENT, runs.PARKED, runs.REQUEUE, runs.FINISH, internal.PULL, internal.ROUSE),
)


class Runs:
    def __init__(self, scopes: Scopes) -> None:
        self._scopes = scopes
        self._bookmarks: dict[str, Bookmarks] = {}

    def handlers(self) -> Handlers:
        return {
            **dict.fromkeys(_FORWARDED, self._forward),
            runs.CLAIM_MANY: self._claim_many,
            runs.NOTIFY: one_by_one(runs.NOTIFY, self._notify),
            runs.CREATE_RUN: one_by_one(runs.CREATE_RUN, self._create),
            runs.EVENTS: one_by_one(runs.EVENTS, self._events),
            runs.INTENTS: one_by_one(runs.INTENTS, self._intents),
        }

    async def create(self, request: m.CreateRun, run_id: str) -> m.RunCreated:
        """Raises `Refused`."""
        try:
            profile = fit(request.profile, m.RunProfile)
        except ShapeError as error:
            raise Refused("invalid_request", str(error), loc=["body", "profile", *error.path]) from None
        for name in [*(request.identities or ()), *filter(None, [request.subject])]:
            if name not in profile.roles:
                raise Refused("invalid_request", unknown("participant", name, profile.roles))
        tokens = {name: secrets.token_hex(16) for name in profile.roles}
        hashes = {name: hash_secret(token) for name, token in tokens.items()}
        await self._scopes.call(RunMachine, run_id, internal.OPEN, internal.Open(request, hashes))
        return m.RunCreated(run_id, tokens)

    async def _create(self, _caller: Caller, request: m.CreateRun) -> m.RunCreated:
        return await self.create(request, f"run-{secrets.token_hex(6)}")

    async def _forward(self, caller: Caller, calls: list[Call]) -> list[Reply]:
        if not _RUN_ID.fullmatch(caller.run_id):
            operation = OPERATIONS.get(calls[0].op)
            raise Refused(
                "unauthorized" if operation and operation.access is Access.SESSION else "unknown_run"
            )
        return await self._scopes.submit(RunMachine, caller.run_id, hash_secret(caller.session), calls)

    async def _claim_many(self, caller: Caller, calls: list[Call]) -> list[Reply]:
        (call,), (reply,) = calls, await self._forward(caller, calls)
        if not _found_no_work(reply):
            return [reply]
        request, refused = runs.CLAIM_MANY.read(call), runs.CLAIM_MANY.answer(reply).refused
        give_up_at = trio.current_time() + min(request.wait, m.NOTIFY_WAIT_S_MAX)
        while _found_no_work(reply) and trio.current_time() < give_up_at:
            # Only the wait is cut short. Claims that were granted would be lost until they lapsed.
            with trio.move_on_at(give_up_at):
                await self._forward(caller, [internal.AWAIT_WORK.call(Nothing())])
            (reply,) = await self._forward(
                caller, [runs.CLAIM_MANY.call(m.ClaimMany(request.limit), call.id)]
            )
        return [Reply.of(call, m.Claims(runs.CLAIM_MANY.answer(reply).claims, refused)) if refused else reply]

    async def _notify(self, caller: Caller, request: m.Notify) -> m.Hint:
        async def ask(wait_s: float) -> m.Hint:
            (reply,) = await self._forward(caller, [runs.NOTIFY.call(m.Notify(wait_s))])
            return runs.NOTIFY.answer(reply)

        if request.wait > 0:
            with trio.move_on_after(min(request.wait, m.NOTIFY_WAIT_S_MAX)):
                return await ask(request.wait)
        # Asked once more, so that a short wait cannot turn a wrong session into "no hint".
        return await ask(0)

    async def _events(self, caller: Caller, page: m.Page) -> m.Events:
        return m.Events(await self._read(caller.run_id, page, 0))

    async def _intents(self, caller: Caller, page: m.Page) -> m.Intents:
        return m.Intents(await self._read(caller.run_id, page, 1))

    async def _read(self, run_id: str, page: m.Page, which: int) -> list[Any]:
        """It starts from the nearest bookmark, so paging in any order, or polling, reads little twice."""
        bookmarks = self._bookmarks.get(run_id) or Bookmarks()
        start = bookmarks.before(page.after, which)
        evidence = Evidence(self._scopes.store, run_id if _RUN_ID.fullmatch(run_id) else "", start)
        records: list[Any] = []
        after = start
        limit = page.limit or sys.maxsize
        async for entry in evidence:
            before, after = after, evidence.bookmark
            bookmarks.note(before)
            records += entry[which][max(0, page.after - before[which]) :]
            if len(records) >= limit:
                break
        if evidence.reader.seq == start.seq:
            raise Refused("unknown_run")
        self._bookmarks[run_id] = self._bookmarks.pop(run_id, bookmarks)
        if len(self._bookmarks) > _BOOKMARKED_RUNS_MAX:
            del self._bookmarks[next(iter(self._bookmarks))]
        return records[:limit]


def _found_no_work(reply: Reply) -> bool:
    return bytes(reply.result).startswith(b'{"claims":[]')
