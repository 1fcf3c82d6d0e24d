"""Finished messages leave memory, and are still known."""

import pytest

from protocol import mailbox as m
from protocol.operations import runs
from protocol.refusals import Refused
from tests.stores.nodes import open_node
from town.coordinator import log
from town.coordinator.runs import archive
from town.coordinator.runs.admission import hash_secret
from town.coordinator.runs.machine import RunMachine
from town.service.runs import Runs


def send(number, **body):
    return m.Send(f"m-{number}", "a", "work", {"n": number, "m": 0} | body)


@pytest.mark.parametrize("every_id_collides", [False, True])
async def test_an_old_send_or_ack_is_recognised_after_a_restart(tmp_path, monkeypatch, every_id_collides):
    async def call(operation, request):
        return await node.call(RunMachine, "r", operation, request, hash_secret(joined.session))

    monkeypatch.setattr(log, "SNAPSHOT_AFTER_BYTES", 1000)
    if every_id_collides:
        monkeypatch.setattr(archive, "crc32", lambda _: 7)
    async with open_node(path := str(tmp_path / "town.db")) as node:
        created = await Runs(node).create(m.CreateRun({"name": "p", "roles": {"a": "a"}}), "r")
        joined = await node.call(RunMachine, "r", runs.JOIN, m.Join("a", created.join_tokens["a"]))
        first, acks = await call(runs.SEND, send(0)), []
        for start in range(1, 200, 20):
            sent = await call(runs.SEND_MANY, m.SendMany([send(n) for n in range(start, start + 20)]))
            claims = (await call(runs.CLAIM_MANY, m.ClaimMany(50))).claims
            batch = [m.Ack(claim.message_id, claim.fence, "processed") for claim in claims]
            assert (await call(runs.ACK_MANY, m.AckMany(batch))).refused == sent.refused == {}
            acks += batch
    async with open_node(path) as node:
        reordered = m.Send("m-0", "a", "work", {"m": 0, "n": 0})
        assert await call(runs.SEND, reordered) == m.Accepted("m-0", first.accepted_at, True)
        with pytest.raises(Refused) as refusal:
            await call(runs.SEND, send(7, m=0.0))
        assert refusal.value.code == "identity_reuse"
        wrong = [m.Ack("m-3", acks[3].fence, "failed"), m.Ack("m-3", acks[4].fence, "processed")]
        answer = await call(runs.CLAIM_MANY, m.ClaimMany(acks=[*wrong, *acks]))
        assert (list(answer.refused), answer.claims) == ([0, 1], [])
        (state,) = (machine.state for machine in node.in_memory(RunMachine))
        assert (state.messages, state.done) == ({}, {})
        assert sum(map(len, state.archive.values())) == 12 * len(acks) == 12 * 201
