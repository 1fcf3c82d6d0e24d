from itertools import pairwise

import pytest

from tests.lab.towns import events, outcome_of
from town import Agent
from town.lab import role


@role("talker")
class Talker(Agent):
    """Sends `n` from 0 to 9 to each of its peers, one a second."""

    def __init__(self):
        self.heard = 0

    async def on_start(self, ctx):
        await ctx.after(0, "talk", 0)

    async def timer_talk(self, ctx, n):
        for peer in ctx.config.get("peers", ()):
            await ctx.send(peer, "count", {"n": n})
        if n < 9:
            await ctx.after(1, "talk", n + 1)

    async def handle_count(self, ctx, message):
        self.heard += 1
        await ctx.remember("heard", await ctx.recall("heard", 0) + 1)
        await ctx.note(instance=self.heard, memory=await ctx.recall("heard"))


def talk(*faults, peers=None, **changes):
    peers = peers or {"a": ["b"], "b": ["a"], "c": []}
    agents = [{"name": name, "role": "talker", "config": {"peers": others}} for name, others in peers.items()]
    return outcome_of({"agents": agents, "faults": list(faults)}, Talker, **changes)


def heard(outcome, by="b", sender="a"):
    return [e.detail["body"]["n"] for e in events(outcome, "message_delivered", to=by, **{"from": sender})]


def times(outcome):
    return [e.at for e in events(outcome, "message_delivered", to="b")]


def test_each_rule_counts_every_matching_message():
    outcome = talk({"action": "drop", "to": "b", "nth": 1}, {"action": "drop", "to": "b", "nth": 2})
    assert heard(outcome) == list(range(2, 10))
    assert heard(outcome, by="a", sender="b") == list(range(10))


def test_duplicate_and_delay():
    assert times(talk({"action": "duplicate", "from": "a"}))[:3] == [0.1, 0.2, 1.1]
    assert heard(talk({"action": "delay", "from": "a", "delay": 2.5}))[:4] == [1, 2, 0, 3]


def test_fault_acts_only_within_its_window():
    assert heard(talk({"action": "drop_rate", "rate": 1, "start": 2, "end": 8})) == [0, 1, 8, 9]


def test_latency_stays_within_its_jitter():
    extra = [at - n for n, at in enumerate(times(talk({"action": "latency", "delay": 0.2, "jitter": 0.5})))]
    assert len({round(seconds, 6) for seconds in extra}) == 10
    assert all(0.3 <= seconds <= 0.8 for seconds in extra)


def test_reorder_swaps_neighbours_and_loses_nothing():
    assert heard(talk({"action": "reorder", "rate": 1, "within": 5})) == [1, 0, 3, 2, 5, 4, 7, 6, 9, 8]
    unpassed = talk({"action": "reorder", "rate": 1, "within": 0.5})
    assert heard(unpassed) == list(range(10))
    assert not events(unpassed, "message_reordered")


def test_drops_stay_put_when_an_agent_or_a_fault_is_added():
    lossy = {"action": "drop_rate", "rate": 0.5}
    before = heard(talk(lossy))
    assert 0 < len(before) < 10
    assert heard(talk(lossy, peers={"z": ["b"], "a": ["z", "b"], "b": []})) == before
    assert heard(talk({"action": "latency", "jitter": 0.1}, lossy)) == before


@pytest.mark.parametrize(
    ("partition", "to_b", "to_a"),
    [
        ({"groups": [["a"], ["b"]]}, 0, 0),
        ({"groups": [["a"], ["b"]], "start": 2, "heal": 5}, 7, 7),
        ({"groups": [["a"], ["b"]], "one_way": True}, 0, 10),
        ({"groups": [["a", "b"], ["c"]]}, 10, 10),
        ({"groups": [["a", "c"]]}, 0, 0),
    ],
)
def test_partition(partition, to_b, to_a):
    outcome = talk({"action": "partition", **partition})
    assert (len(heard(outcome)), len(heard(outcome, by="a", sender="b"))) == (to_b, to_a)


def test_corruption_is_caught_by_the_signature_alone():
    corrupt = {"action": "corrupt", "from": "a", "field": "n", "value": 99}
    assert heard(talk(corrupt))[0] == 1
    assert heard(talk(corrupt, layers={"auth": "plain.v1"}))[0] == 99


def test_crash_loses_the_instance_and_the_messages_but_not_memory_or_timers():
    outcome = talk({"action": "crash", "agent": "b", "at": 2.5, "restart": 5.5})
    assert heard(outcome) == [0, 1, 2, 6, 7, 8, 9]
    assert [e.detail for e in events(outcome, "agent_noted") if e.observer == "b"][-1] == {
        "instance": 4,
        "memory": 7,
    }
    sent_at = [e.at for e in events(outcome, "message_sent", to="a")]
    assert len(sent_at) == 10
    assert max(later - earlier for earlier, later in pairwise(sent_at)) == 3.5


def test_overlapping_crashes_end_with_the_later_restart():
    crashes = [{"action": "crash", "agent": "b", "at": at, "restart": back} for at, back in ((1, 4), (2, 7))]
    assert heard(talk(*crashes)) == [0, 7, 8, 9]


def test_lies_are_validly_signed():
    liar = {"action": "byzantine", "agent": "a"}
    two_faced = talk(
        liar | {"behavior": "equivocate", "value": -1}, peers={"a": ["b", "c"], "b": [], "c": []}
    )
    assert (heard(two_faced), heard(two_faced, by="c")) == ([-1] * 10, list(range(10)))
    replayed = talk(liar | {"behavior": "replay"})
    assert sorted(heard(replayed)) == sorted([*range(10), *range(10)])
    assert len({e.subject for e in events(replayed, "message_delivered", to="b")}) == 20
    assert heard(talk(liar | {"behavior": "withhold", "start": 3})) == [0, 1, 2]
    assert not events(two_faced, "signature_invalid") + events(replayed, "signature_invalid")
