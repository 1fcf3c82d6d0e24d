"""A payer's machine, under any order of calls, stale holders and passing time."""

import random

import msgspec
import pytest

from protocol.refusals import Refused
from protocol.tasks import TaskResult
from protocol.x402 import Receipt
from tests.payments.rig import PAY_TO
from town.coordinator.machine import Wait
from town.coordinator.payments import calls, facts
from town.coordinator.payments.machine import PayerMachine
from town.service.payments.terms import read_terms

REQUIREMENT = read_terms(PAY_TO).requirement(300)
PAID, FAILED = facts.Ending(Receipt(True, "0x1")), facts.Ending(error={"code": "task_failed"})


class Play:
    """Nodes that follow the protocol, each as slowly as it likes."""

    def __init__(self, seed):
        self.dice, self.machine, self.log = random.Random(seed), PayerMachine("payer"), []
        self.holders, self.latest, self.results, self.endings = [], {}, {}, {}

    def call(self, operation, request):
        try:
            answer = self.machine.handle("", operation.call(request))
        except Refused as refusal:
            return refusal.code
        return answer

    def wait(self):
        self.machine.now += self.dice.choice([1, 1, 6, 6, 700, 90_000])
        self.machine.on_time()
        for nonce, (_, until) in list(self.endings.items()):
            if until <= self.machine.now:
                del self.endings[nonce]
                self.results.pop(nonce, None)
        assert self.machine.due_at() > self.machine.now

    def take(self):
        nonce, verified = self.dice.choice("ab"), self.dice.choice([REQUIREMENT, None])
        served = nonce in self.machine.state.serving.live
        got = self.call(calls.TAKE, calls.Take(nonce, "digest", verified))
        if nonce in self.endings:
            assert got.ending == self.endings[nonce][0]
        elif served:
            assert got == Wait(nonce)
        elif got is None:
            assert (verified, self.results.get(nonce)) == (None, None)
        elif got != "settlement_pending":
            assert (got.ending, got.result) == (None, self.results.get(nonce))
            assert got.result or verified
            assert got.fence not in [fence for _, fence, _ in self.holders]
            self.holders.append([nonce, got.fence, got.result is not None])
            self.latest[nonce] = got.fence

    def work(self):
        if not self.holders:
            return
        nonce, fence, ran = holder = self.dice.choice(self.holders[-3:])
        keep = calls.KeepResult(nonce, fence, TaskResult(fence, 1, "x"))
        steps = [
            (calls.RENEW, calls.Hold(nonce, fence)),
            (calls.END, calls.End(nonce, fence, PAID if ran else FAILED)),
        ]
        if ran:
            steps += [(calls.DOUBT, calls.Doubt(nonce, fence, ""))]
        else:
            steps += [(calls.GIVE_UP, calls.Hold(nonce, fence)), *[(calls.KEEP_RESULT, keep)] * 3]
        operation, request = self.dice.choice(steps)
        if self.call(operation, request) == "stale_fence":
            assert self.latest.get(nonce) != fence or not ran
            return
        assert self.latest[nonce] == fence
        if operation is calls.KEEP_RESULT:
            assert nonce not in self.results, "a second result would be settled"
            self.results[nonce], holder[2] = keep.result, True
        elif operation is not calls.RENEW:
            del self.latest[nonce]
        if operation is calls.END:
            self.endings[nonce] = request.ending, self.machine.now + (86400 if ran else 600)


@pytest.mark.parametrize("seed", range(10))
def test_a_payment_has_one_holder_one_result_and_one_ending(seed):
    play, replica = Play(seed), facts.PayerState()
    kinds = set()
    for _ in range(1500):
        play.dice.choice([play.take, play.work, play.work, play.wait])()
        for fact in msgspec.json.decode(
            msgspec.json.encode(play.machine.unwritten), type=list[facts.PayerFact]
        ):
            fact.apply(replica, play.machine.now)
            kinds.add(type(fact))
        play.machine.unwritten.clear()
        replica = msgspec.json.decode(msgspec.json.encode(replica), type=facts.PayerState)
        state = play.machine.state
        assert (replica.purchases, replica.serving.live, replica.kept.live) == (
            state.purchases,
            state.serving.live,
            state.kept.live,
        )
        # Only a payment that may have been charged can stay for ever.
        assert (
            state.purchases.keys() - state.serving.live.keys() - state.kept.live.keys() <= play.results.keys()
        )
    assert kinds == set(facts.PayerFact.__args__)
