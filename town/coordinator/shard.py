"""The actor that serves one scope: apply a batch, write it once, and only then reply."""

from __future__ import annotations

import logging
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache
from typing import Any

import trio
from msgspec import Raw, Struct

from actors import ActorStopped, BatchActor, Letter
from protocol.envelopes import Call, Reply, encode
from protocol.refusals import Refused
from town.coordinator.log import NeedsTurn, Replica, scope_of
from town.coordinator.machine import Machine, NeedsEntries, Wait
from town.coordinator.memory import give_back
from town.coordinator.stores import Store, StoreError, Trimmed

IDLE_S = 30.0
_REPORT_EVERY_S = 10.0
# Other nodes may trim a log again while this one loads it.
_TRIMS_MAX = 16

logger = logging.getLogger("town.coordinator")


class Request(Struct, frozen=True, array_like=True):
    """Calls by one caller, in order. A call that may wait comes alone. No calls is a look at the clock."""

    caller: str
    calls: list[Call]


Mail = Letter[Request, list[Reply]]
Answers = list[tuple[Mail, list[Reply]]]
Waiting = dict[str, list[Mail]]


class Shard(BatchActor[Request, list[Reply]]):
    encoding = "json"
    # Each call is held to its operation's limit. A batch of them has none of its own.
    message_bytes_max = sys.maxsize

    def __init__(
        self, store: Store, machine_type: type[Machine[Any]], name: str, on_leave: Callable[[Shard], None]
    ) -> None:
        self._store = store
        self._machine_type = machine_type
        self._name = name
        self._on_leave = on_leave
        self._replica: Replica[Any] | None = None
        self._announced_seq = 0
        self._waiting: Waiting = {}
        self._called_at = trio.current_time()
        self._alarm = trio.CancelScope(relative_deadline=IDLE_S)

    @property
    def machine(self) -> Machine[Any] | None:
        return self._replica.machine if self._replica else None

    async def run(self) -> None:
        with self._store.watching(scope_of(self._machine_type, self._name), self._on_append):
            while True:
                with self._alarm:
                    await trio.sleep_forever()
                self._alarm = trio.CancelScope()
                with suppress(ActorStopped):  # The alarm may ring while the daemon stops.
                    await self.ref.tell(Request("", []))

    async def on_stop(self) -> None:
        self._on_leave(self)
        replica, self._replica = self._replica, None
        if replica is not None and self.failure is None:
            await replica.erase_if_due(parting=True)
            await replica.snapshot_if_due(parting=True)
            if replica.is_large:
                del replica
                give_back()

    async def receive_batch(self, letters: list[Mail]) -> None:
        in_hand = [letter for letter in letters if letter.message.calls]
        if in_hand:
            self._called_at = trio.current_time()
        else:
            self._forget_the_departed()
        try:
            replica, answers = await self._settle(in_hand)
        except StoreError as error:
            _report_once(str(error), time.monotonic() // _REPORT_EVERY_S)
            self._replica = None
            refusal = Refused("unavailable", f"The town's store failed: {error}.")
            for letter in [*in_hand, *self._take_waiting()]:
                letter.reply([Reply.refusing(call, refusal) for call in letter.message.calls])
            self._leave_if(True)
            self._alarm.deadline = trio.current_time() + IDLE_S
            return
        await replica.erase_if_due()
        for letter, replies in answers:
            letter.reply(replies)
        await replica.snapshot_if_due()
        self._plan_next_turn(replica)

    async def _settle(self, in_hand: list[Mail]) -> tuple[Replica[Any], Answers]:
        """Decide a batch, again and again until the log agrees with the state that it was decided on."""
        again, lost, trims = False, False, 0
        while True:
            try:
                again |= self._replica is None
                replica = self._replica = self._replica or await self._load()
                if self._announced_seq > replica.seq and not replica.has_turn:
                    self._announced_seq = 0
                    again |= await replica.catch_up()
                if again:
                    # Another writer may have brought what any of the waiting calls wants.
                    in_hand[:] = dict.fromkeys([*self._take_waiting(), *in_hand])
                await replica.clock.check()
                answers = await self._decide_in_turn(replica, in_hand, lost)
                if answers is None:
                    await replica.take_turn()
                elif replica.machine.unwritten or replica.has_turn:
                    if await replica.write():
                        return replica, answers
                    self._replica, lost = None, True
                # An answer that changed nothing holds if the log was read after its call came.
                # Calls that only wait need no read: an announcement wakes them.
                elif again or not answers or not await replica.catch_up():
                    return replica, answers
            except Trimmed:
                if trims == _TRIMS_MAX:
                    raise
                self._replica, trims = None, trims + 1
            again = True

    async def _load(self) -> Replica[Any]:
        self._announced_seq = 0
        replica = await Replica.load(self._store, self._machine_type, self._name)
        if self._announced_seq:
            replica.note_other_writer()
        return replica

    async def _decide_in_turn(self, replica: Replica[Any], in_hand: list[Mail], lost: bool) -> Answers | None:
        """None if the batch has something to write, and should wait for its turn to."""
        if replica.has_turn or not (lost or replica.should_take_turn()):
            return await self._decide(replica, in_hand)
        with suppress(NeedsTurn), replica.reading_only():
            return await self._decide(replica, in_hand)
        return None

    async def _decide(self, replica: Replica[Any], in_hand: list[Mail]) -> Answers:
        """The answers that are ready. Waiters that it wakes join `in_hand`, and so share the write."""
        machine = replica.machine
        replica.begin_batch()
        answers: Answers = []
        letters = in_hand.copy()
        while letters or machine.woken:
            for letter in letters:
                outcome = await _answer(replica, letter) if letter.awaited else []
                if isinstance(outcome, Wait):
                    self._keep_waiting(outcome.topic, letter)
                else:
                    answers.append((letter, outcome))
            letters = [letter for topic in machine.woken for letter in self._waiting.pop(topic, ())]
            machine.woken.clear()
            in_hand += letters
        machine.recalled.clear()
        return answers

    def _keep_waiting(self, topic: str, letter: Mail) -> None:
        waiters = self._waiting.setdefault(topic, [])
        waiters.append(letter)
        # Long polls time out one after another, and may keep the scope from ever being idle.
        if len(waiters).bit_count() == 1:
            waiters[:] = [waiter for waiter in waiters if waiter.awaited]

    def _plan_next_turn(self, replica: Replica[Any]) -> None:
        idle_in_s = self._called_at + IDLE_S - trio.current_time()
        self._leave_if(idle_in_s <= 0 or replica.seq == 0 or replica.machine.is_spent())
        due_in_s = replica.machine.due_at() - self._store.now()
        self._alarm.deadline = trio.current_time() + min(due_in_s, idle_in_s if idle_in_s > 0 else IDLE_S)

    def _leave_if(self, unneeded: bool) -> None:
        """A scope that nobody waits on can leave memory: its next call loads it, and time catches up then."""
        if unneeded and not self._waiting and not self.ref.queued:
            self._on_leave(self)
            self.ref.exit()

    def _on_append(self, seq: int) -> None:
        if self._replica is None or seq > self._replica.seq:
            self._announced_seq = max(self._announced_seq, seq)
            self._alarm.cancel()

    def _take_waiting(self) -> list[Mail]:
        waiting, self._waiting = self._waiting, {}
        return [letter for letters in waiting.values() for letter in letters]

    def _forget_the_departed(self) -> None:
        staying = {
            topic: [letter for letter in letters if letter.awaited]
            for topic, letters in self._waiting.items()
        }
        self._waiting = {topic: letters for topic, letters in staying.items() if letters}


@lru_cache(maxsize=16)
def _report_once(failure: str, _period: float) -> None:
    """An outage fails every call of every scope, and needs only one line now and then."""
    logger.error("the store failed: %s", failure)


async def _answer(replica: Replica[Any], letter: Mail) -> list[Reply] | Wait:
    caller, calls = letter.message.caller, letter.message.calls
    handle = replica.machine.handle
    replies: list[Reply] = []
    while len(replies) < len(calls):
        call = calls[len(replies)]
        try:
            result = handle(caller, call)
        except Refused as refusal:
            replies.append(Reply.refusing(call, refusal))
        except NeedsEntries as need:
            await replica.recall(need.numbers)
        else:
            if type(result) is Wait:
                assert len(calls) == 1, f"{call.op} waited in a batch"
                return result
            replies.append(Reply(call.id, Raw(encode(result))))
    return replies
