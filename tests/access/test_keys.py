"""Roles, revocation and the audit log."""

import json
import sqlite3
from contextlib import closing

import pytest
import trio
from msgspec.structs import replace
from trio_websocket import ConnectionClosed, open_websocket_url

from protocol.access import AuditAnchor, AuditPage, KeyName, find_break
from protocol.operations import admin
from tests.tasks.nodes import ADMIN_TOKEN, OPERATOR, open_node, refused, web
from town import connect_tasks
from town.coordinator.stores.base import CHECKSUM_BYTES
from town.coordinator.stores.checksums import with_checksum


async def test_each_role_gets_exactly_its_part_of_the_admin_surface():
    async with open_node(runs_tasks=False) as node:
        url, spare = await node.listen(), await node.issue()
        requests = [
            ("GET", "/v1/usage"),
            ("GET", "/v1/admin/keys"),
            ("GET", "/v1/admin/audit"),
            ("GET", "/v1/admin/audit/verify"),
            ("POST", "/v1/admin/keys"),
            ("DELETE", f"/v1/admin/keys/{spare.key_id}"),
        ]
        expected = {
            (await node.issue("agent")).key: [200, 403, 403, 403, 403, 403],
            (await node.issue("auditor")).key: [200, 200, 200, 200, 403, 403],
            (await node.issue("admin")).key: [200] * 6,
            ADMIN_TOKEN: [401, *[200] * 5],
            "atp_unknown": [401] * 6,
            "wrong-token": [401] * 6,
        }
        for credential, statuses in expected.items():
            async with web(url, credential) as http:
                answers = [await http.request(*request, json={"owner": "new"}) for request in requests]
            assert [answer.status_code for answer in answers] == statuses, credential
            assert not any(credential in answer.text or spare.key in answer.text for answer in answers)


async def test_a_key_is_only_a_hash_in_the_store(town_home):
    async with open_node(runs_tasks=False) as node:
        town = await node.tenant()
        await town.claim("p", "t", "a")
    stored = b"".join(file.read_bytes() for file in town_home.glob("town.db*"))
    assert b"key_issued" in stored
    assert town.client.key[12:].encode() not in stored


async def test_a_key_works_and_stops_working_on_every_node_at_once():
    async with open_node(runs_tasks=False) as first, open_node(runs_tasks=False) as second:
        url, other = await second.listen(), await second.tenant()
        await other.usage()
        issued = await first.issue()
        town = await second.tenant(issued.key)
        offered = ["town", f"bearer.{issued.key}"]
        async with open_websocket_url(f"{url.replace('http', 'ws')}/ws", subprotocols=offered) as socket:
            await socket.send_message('{"id": 1, "op": "usage"}')
            assert json.loads(await socket.get_message())[0]["result"]["tasks"] == 0
            await first.dispatcher.call(OPERATOR, admin.REVOKE_KEY, KeyName(issued.key_id))
            with refused("unauthorized"):
                await town.usage()
            with trio.fail_after(30), pytest.raises(ConnectionClosed) as closed:
                await socket.get_message()
        assert (socket.subprotocol, closed.value.reason.code) == ("town", 1008)
        with refused("unauthorized"):
            async with connect_tasks(url, issued.key):
                pass
        await other.usage()


async def test_the_chain_shows_a_changed_removed_or_cut_off_entry():
    async with open_node(runs_tasks=False) as node:
        for _ in range(3):
            issued = await node.issue()
        for _ in range(2):
            await node.dispatcher.call(OPERATOR, admin.REVOKE_KEY, KeyName(issued.prefix))
        entries = (await node.dispatcher.call(OPERATOR, admin.AUDIT, AuditPage())).entries
        assert (await node.dispatcher.call(OPERATOR, admin.AUDIT, AuditPage(1, 2))).entries == entries[1:3]
    assert [entry.action for entry in entries] == ["key_issued"] * 3 + ["key_revoked"]
    assert find_break(entries, entries[1].hash) is None
    changed = replace(entries[1], actor="someone else")
    assert "entry 2 was changed" in find_break([entries[0], changed, *entries[2:]])
    assert "entry 3" in find_break([entries[0], replace(changed, hash=changed.true_hash()), *entries[2:]])
    assert "entry 2" in find_break([entries[0], *entries[2:]])
    assert "removed" in find_break(entries[:3], entries[3].hash)


@pytest.mark.parametrize(
    ("old", "new", "problem"),
    [
        ('"agent"', '"admin"', "entry 1 was changed"),
        ('},"', '},"0', "stored keys"),
        ("[", "{", "cannot be read"),
        ('"agent"', '"admin"', "an entry in the store cannot be read"),
    ],
)
async def test_verifying_reads_the_store_not_memory(town_home, old, new, problem):
    async with open_node(runs_tasks=False) as node:
        await node.issue()
        assert (await node.dispatcher.call(OPERATOR, admin.VERIFY_AUDIT, AuditAnchor())).ok
        with closing(sqlite3.connect(town_home / "town.db")) as database, database:
            ((entry,),) = database.execute("SELECT entry FROM log WHERE scope = 'keys/all'")
            edited = new.encode().join(entry.rsplit(old.encode(), 1))
            if not problem.startswith("an entry"):  # A forger mends the checksum, and damage does not.
                edited = with_checksum("keys/all", 1, edited[CHECKSUM_BYTES:])
            database.execute("UPDATE log SET entry = ? WHERE scope = 'keys/all'", [edited])
        verdict = await node.dispatcher.call(OPERATOR, admin.VERIFY_AUDIT, AuditAnchor())
    assert not verdict.ok
    assert problem in verdict.problem
