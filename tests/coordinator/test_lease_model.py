"""The run's machine against a plain model of the lease rules, and against its own log."""

from dataclasses import dataclass

import msgspec
import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule

from protocol import mailbox as m
from protocol.envelopes import Call, Reply
from protocol.operations import Nothing, runs
from protocol.refusals import Refused
from town.coordinator.machine import NeedsEntries, Wait
from town.coordinator.runs import internal
from town.coordinator.runs.admission import hash_secret
from town.coordinator.runs.machine import RunMachine

LEASE_S = 10
ATTEMPTS_MAX = 3
NAMES = st.sampled_from(["ann", "bob"])
IDS = st.sampled_from(["a", "b", "c", "d"])


@dataclass
class Letter:
    content: tuple
    state: str = "waiting"
    attempts: int = 0
    allowed: int = ATTEMPTS_MAX
    fence: str = ""
    until: float = 0
    consumer: str = ""
    last_ack: tuple = ()

    @property
    def to(self):
        return self.content[1]

    def put_back(self):
        self.state = "parked" if self.attempts >= self.allowed else "waiting"


def codes(answer):
    return {position: error["code"] for position, error in answer.refused.items()}


class Leasing(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.machine = RunMachine("run-0")
        self.log = []
        self.letters = {}
        self.fences = []
        profile = {"name": "model", "roles": {"ann": "x", "bob": "x"}, "lease_seconds": LEASE_S}
        run = m.CreateRun(profile | {"attempts_max": ATTEMPTS_MAX})
        self.callers = {"": ""}
        self.call(
            "", internal.OPEN, internal.Open(run, {name: hash_secret(name) for name in profile["roles"]})
        )
        for name in profile["roles"]:
            self.callers[name] = hash_secret(self.call("", runs.JOIN, m.Join(name, name)).session)

    def call(self, name, operation, request):
        self.machine.on_entry(len(self.log) + 1)
        try:
            answer = self.handle(self.callers[name], operation.call(request))
        except Refused as refusal:
            return refusal.code
        finally:
            self.write()
        return answer if isinstance(answer, Wait) else operation.answer(Reply.of(Call(0, ""), answer))

    def handle(self, caller, call):
        try:
            return self.machine.handle(caller, call)
        except NeedsEntries as need:
            assert not self.machine.unwritten
            self.machine.recalled |= {seq: self.entry(seq) for seq in need.numbers}
            return self.machine.handle(caller, call)

    def entry(self, seq):
        return msgspec.json.decode(self.log[seq - 1], type=tuple[float, list[RunMachine.fact_type]])

    def write(self):
        self.log.append(msgspec.json.encode((self.machine.now, self.machine.unwritten)))
        self.machine.unwritten = []

    def waiting_for(self, name):
        return [key for key, letter in self.letters.items() if (letter.state, letter.to) == ("waiting", name)]

    def granted(self, claim, consumer):
        letter = self.letters[claim.message_id]
        letter.state, letter.attempts, letter.consumer = "leased", letter.attempts + 1, consumer
        letter.fence, letter.until = claim.fence, self.machine.now + LEASE_S
        assert (claim.attempt, claim.lease_expires_at) == (letter.attempts, letter.until)
        assert (claim.sender, claim.body) == (letter.content[0], {"n": letter.content[2]})
        assert claim.fence not in [fence for _, fence in self.fences]
        self.fences.append((claim.message_id, claim.fence))

    def is_live(self, name, message_id, fence):
        letter = self.letters[message_id]
        return (letter.state, letter.fence, letter.to) == ("leased", fence, name)

    @rule(sender=NAMES, to=NAMES | st.just("nobody"), message_id=IDS, number=st.integers(0, 1))
    def send(self, sender, to, message_id, number):
        answer = self.call(sender, runs.SEND, m.Send(message_id, to, "note", {"n": number}))
        if message_id in self.letters:
            same = self.letters[message_id].content == (sender, to, number)
            assert answer.replay if same else answer == "identity_reuse"
        elif to == "nobody":
            assert answer == "unknown_recipient"
        else:
            assert answer.replay is False
            self.letters[message_id] = Letter((sender, to, number))

    @rule(
        sender=NAMES, items=st.lists(st.tuples(IDS, NAMES | st.just("nobody"), st.integers(0, 1)), max_size=5)
    )
    def send_many(self, sender, items):
        sends, expected = [m.Send(key, to, "note", {"n": number}) for key, to, number in items], {}
        for position, (key, to, number) in enumerate(items):
            if key in self.letters:
                if self.letters[key].content != (sender, to, number):
                    expected[position] = "identity_reuse"
            elif to == "nobody":
                expected[position] = "unknown_recipient"
            else:
                self.letters[key] = Letter((sender, to, number))
        assert codes(self.call(sender, runs.SEND_MANY, m.SendMany(sends))) == expected

    @rule(
        name=NAMES,
        acks=st.lists(st.tuples(st.integers(1, 4), st.sampled_from(m.ACK_STATUSES)), max_size=5),
        limit=st.integers(1, 3),
    )
    def claim_many(self, name, acks, limit):
        items = [
            m.Ack(*self.fences[-min(back, len(self.fences))], status) for back, status in acks if self.fences
        ]
        answer = self.call(name, runs.CLAIM_MANY, m.ClaimMany(limit, acks=items))
        stale = [position for position, ack in enumerate(items) if not self.takes(name, ack)]
        assert codes(answer) == dict.fromkeys(stale, "stale_fence")
        assert [claim.message_id for claim in answer.claims] == self.waiting_for(name)[:limit]
        for claim in answer.claims:
            self.granted(claim, "")

    @rule(name=NAMES)
    def claim(self, name):
        claim, waiting = self.call(name, runs.CLAIM, Nothing()), self.waiting_for(name)
        assert (claim and claim.message_id) == (waiting[0] if waiting else None)
        if claim:
            self.granted(claim, "")

    @rule(name=NAMES, consumer=st.sampled_from(["one", "two"]), window=st.integers(1, 3))
    def pull(self, name, consumer, window):
        held = {
            key
            for key, it in self.letters.items()
            if (it.state, it.to, it.consumer) == ("leased", name, consumer)
        }
        resumed = self.call(name, internal.PULL, internal.Pull(consumer, window, resume=True))
        assert {claim.message_id for claim in resumed} == held
        due = self.waiting_for(name)[: max(0, window - len(held))]
        answer = self.call(name, internal.PULL, internal.Pull(consumer, window))
        claims = [] if isinstance(answer, Wait) else answer
        assert [claim.message_id for claim in claims] == due
        for claim in claims:
            self.granted(claim, consumer)

    @precondition(lambda self: self.fences)
    @rule(name=NAMES, back=st.integers(1, 3), status=st.sampled_from(m.ACK_STATUSES))
    def ack(self, name, back, status):
        ack = m.Ack(*self.fences[-min(back, len(self.fences))], status)
        assert self.call(name, runs.ACK, ack) == (
            m.Recorded(True) if self.takes(name, ack) else "stale_fence"
        )

    def takes(self, name, ack):
        letter = self.letters[ack.message_id]
        if letter.last_ack == (name, ack.fence, ack.status):
            return True
        if not self.is_live(name, ack.message_id, ack.fence):
            return False
        letter.last_ack = (name, ack.fence, ack.status)
        if ack.status == "retryable":
            letter.put_back()
        elif ack.status != "received":
            letter.state = "done"
        return True

    @precondition(lambda self: self.fences)
    @rule(name=NAMES, back=st.integers(1, 3))
    def renew(self, name, back):
        message_id, fence = self.fences[-min(back, len(self.fences))]
        answer = self.call(name, runs.RENEW, m.Renew(message_id, fence))
        if self.is_live(name, message_id, fence):
            self.letters[message_id].until = self.machine.now + LEASE_S
            assert answer == m.Renewed(self.machine.now + LEASE_S)
        else:
            assert answer == "stale_fence"

    @rule(seconds=st.sampled_from([1, 9, 10]))
    def wait(self, seconds):
        self.machine.now += seconds
        self.machine.on_time()
        self.write()
        for letter in self.letters.values():
            if letter.state == "leased" and letter.until <= self.machine.now:
                letter.put_back()
                letter.last_ack = ()

    @rule(message_id=IDS)
    def requeue(self, message_id):
        answer, letter = self.call("", runs.REQUEUE, m.Requeue(message_id)), self.letters.get(message_id)
        if letter and letter.state == "parked":
            assert answer == m.Recorded(True)
            letter.state, letter.allowed = "waiting", letter.attempts + ATTEMPTS_MAX
        else:
            assert answer == "not_parked"

    @rule()
    def restart_from_the_log(self):
        rebuilt = RunMachine("run-0")
        for seq in range(1, len(self.log) + 1):
            rebuilt.now, facts = self.entry(seq)
            rebuilt.on_entry(seq)
            for fact in facts:
                fact.apply(rebuilt.state, rebuilt.now)
        self.machine = rebuilt

    @rule()
    def restart_from_a_snapshot(self):
        state = msgspec.json.encode(self.machine.state)
        self.machine.state = msgspec.json.decode(state, type=RunMachine.state_type)

    @invariant()
    def the_same_messages_are_parked_and_the_alarm_is_right(self):
        parked = {it.message_id for it in self.call("", runs.PARKED, Nothing()).parked}
        assert parked == {key for key, letter in self.letters.items() if letter.state == "parked"}
        expiries = [letter.until for letter in self.letters.values() if letter.state == "leased"]
        assert self.machine.due_at() == min(expiries, default=float("inf"))


TestLeasing = Leasing.TestCase
TestLeasing.settings = settings(max_examples=120, stateful_step_count=60)


def test_a_message_is_parked_after_its_attempts_and_comes_back_when_requeued():
    model = Leasing()
    model.send("ann", "bob", "a", 0)
    for _ in range(ATTEMPTS_MAX):
        model.claim("bob")
        model.wait(LEASE_S)
    assert model.call("", runs.PARKED, Nothing()).parked == [
        m.ParkedMessage("a", "bob", "note", ATTEMPTS_MAX)
    ]
    assert model.call("bob", runs.CLAIM, Nothing()) is None
    model.requeue("a")
    assert model.call("bob", runs.CLAIM, Nothing()).attempt == ATTEMPTS_MAX + 1


@pytest.mark.parametrize("operation", [runs.ACK, runs.RENEW], ids=["ack", "renew"])
def test_a_lapsed_fence_is_dead_even_before_the_lapse_is_recorded(operation):
    model = Leasing()
    model.send("ann", "bob", "a", 0)
    claim = model.call("bob", runs.CLAIM, Nothing())
    model.machine.now += LEASE_S
    assert model.call("bob", operation, m.Ack("a", claim.fence, "processed")) == "stale_fence"
