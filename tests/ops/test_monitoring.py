"""What an operator and a scraper see of a node."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
import trio
from prometheus_client.parser import text_string_to_metric_families

from protocol import mailbox as m
from protocol.operations import admin, runs
from protocol.status import StatusQuery
from tests.access.test_settings import certificate
from tests.support import ROOT
from tests.tasks.nodes import ADD, ADMIN_TOKEN, OPERATOR, open_node, refused, until, web
from town.coordinator.stores import StoreError
from town.service.dispatcher import Caller

PROFILE = {"name": "demo", "roles": {"buyer": "buyer", "seller": "seller"}, "lease_seconds": 600}


async def status_of(node, limit=200):
    return await node.dispatcher.call(OPERATOR, admin.STATUS, StatusQuery(limit))


async def get(url, path, key=None, **headers):
    async with web(url, key) as client:
        return await client.get(path, headers=headers)


def samples(text):
    families = text_string_to_metric_families(text)
    return {(it.name, *it.labels.values()): it.value for family in families for it in family.samples}


async def test_status_shows_live_runs_and_their_messages():
    async with open_node(runs_tasks=False) as node:
        call = node.dispatcher.call
        made = await call(Caller(admin_token=ADMIN_TOKEN), runs.CREATE_RUN, m.CreateRun(PROFILE))
        seats = {}
        for name, token in made.join_tokens.items():
            joined = await call(Caller(made.run_id), runs.JOIN, m.Join(name, token))
            seats[name] = Caller(made.run_id, joined.session)
        sends = [runs.SEND.call(m.Send(f"q-{n}", "seller", "order", {})) for n in range(3)]
        await node.dispatcher.dispatch(seats["buyer"], sends)
        await call(seats["seller"], runs.CLAIM, runs.Nothing())
        status = await status_of(node)
        (run,) = status.runs
        assert (run.run_id, run.waiting, run.leased, run.parked, status.calls) == (made.run_id, 2, 1, 0, 7)
        assert ["town", "coordinator", f"run/{made.run_id}"] in [it.path for it in status.actors]
        await call(Caller(made.run_id, admin_token=ADMIN_TOKEN), runs.FINISH, runs.Nothing())
        assert (await status_of(node)).runs == []


async def test_status_puts_trouble_first_and_gives_no_pool_away(caplog):
    async with open_node() as node, trio.open_nursery() as nursery:
        town, inspector = await node.tenant(), node.services.inspector
        await town.claim("a-secret-pool", "t", "scout")
        (coordinator,) = node.services.root.children
        (shard,) = [it for it in coordinator.children if it.name.startswith("pool/")]
        store, writing, writable = node.services.scopes.store, trio.Event(), trio.Event()
        append = store.append

        async def slow_append(scope, *entry):
            if scope.startswith("pool/"):
                writing.set()
                await writable.wait()
            return await append(scope, *entry)

        store.append = slow_append
        nursery.start_soon(town.claim, "a-secret-pool", "first", "scout")
        await writing.wait()
        for task in "abc":
            nursery.start_soon(town.claim, "a-secret-pool", task, "scout")
        await until(lambda: shard.queued >= 3)
        status = inspector.status(4)
        assert [it.path[-1][:6] for it in status.actors] == ["town", "coordi", "pool/#", "sandbo"]
        assert status.actors[2].mailbox >= 3
        assert status.actor_count > 4
        writable.set()
        await until(lambda: len(nursery.child_tasks) == 0)
        shard.kill()
        assert inspector.status(1).crashes == 1
    assert "crashed" in caplog.records[0].getMessage()
    assert "a-secret-pool" not in f"{status} {caplog.records[0].getMessage()}"


async def test_status_counts_a_workers_restart():
    async with open_node() as node:
        (pid,) = node.services.engine.shop.sandbox.worker_pids
        subprocess.run(["kill", "-KILL", str(pid)], check=True)
        await until(lambda: any(it.restarts == 1 for it in node.services.inspector.actors()))
        assert [it.path for it in (await status_of(node)).actors if it.restarts] == [
            ["sandbox", "interpreter"]
        ]


async def test_metrics_count_what_happened_and_name_nobody():
    async with open_node() as node:
        url, town = await node.listen(), await node.tenant()
        await town.run("my-agent", "add", [1, 2], source=ADD)
        await town.run("my-agent", "answer_it", kind="constant")
        with refused("task_failed"):
            await town.run("my-agent", "add", [1, "x"])
        assert (await get(url, "/v1/usage", "atp_wrong")).status_code == 401
        assert (await get(url, "/my-path")).status_code == 404
        text = (await get(url, "/metrics", ADMIN_TOKEN)).text
    found = samples(text)
    assert [found["town_tasks_total", it] for it in ("reused", "authored", "task_failed")] == [1, 1, 1]
    assert found["town_calls_total", "run_task"] == found["town_batch_seconds_count", "run_task"] == 3
    assert found["town_turned_away_total", "unauthorized"] == found[("town_model_calls_total",)] == 1
    assert "my-" not in text
    documented = set(re.findall(r"`(town_\w+)`", (ROOT / "docs/how-to/operations.md").read_text()))
    assert documented == {it for it in re.findall(r"# TYPE (town_\w+)", text) if not it.endswith("_created")}


async def test_metrics_need_a_token_even_from_this_machine():
    async with open_node(runs_tasks=False) as node:
        url = await node.listen()
        keys = [None, "wrong", (await node.issue()).key, (await node.issue("auditor")).key, ADMIN_TOKEN]
        answers = [(await get(url, "/metrics", key)).status_code for key in keys]
    assert answers == [401, 401, 403, 200, 200]


@pytest.mark.parametrize(
    ("settings", "headers"),
    [
        ({"allowed_hosts": ("town.example",)}, {}),
        ({"public_url": "https://town.example"}, {}),
        ({"metrics_token": "for-the-scraper"}, {}),
        # Only the setting: the test listens on loopback.
        ({"host": "0.0.0.0", "allow_plain_http": True}, {}),
        ({}, {"X-Forwarded-For": "192.0.2.1"}),
    ],
)
async def test_nothing_is_keyless_once_the_node_may_be_exposed(settings, headers):
    async with open_node(**settings) as node, web(url := await node.listen()) as client:
        keys = [None, "wrong", (await node.issue()).key, (await node.issue("auditor")).key, ADMIN_TOKEN]
        answers = [(await get(url, "/metrics", key, **headers)).status_code for key in keys]
        assert (await client.post("/page/try", json={"fn_name": "f"}, headers=headers)).status_code == 401
    assert answers == [401, 401, 403, 200, 200]


async def test_nothing_is_keyless_through_a_proxy_that_speaks_http_1_0():
    async with open_node() as node:
        url, curl = await node.listen(), ["curl", "--silent", "--http1.0"]
        for said, *argv in [(b"Send an admin", f"{url}/metrics"), (b"an API key", f"{url}/page/try", "-d{}")]:
            assert said in (await trio.run_process([*curl, *argv], capture_stdout=True)).stdout


async def test_a_lost_store_turns_ready_red_but_not_health_or_metrics():
    async with open_node(runs_tasks=False, metrics_token="for-the-scraper") as node:
        url, store = await node.listen(), node.services.scopes.store
        assert (await get(url, "/v1/admin/status", "for-the-scraper")).status_code == 401

        async def fail(*_):
            raise StoreError("it is down")

        store._run = fail
        ready = await get(url, "/ready")
        assert (ready.status_code, ready.json()["checks"]) == (503, {"store": False, "accepting": True})
        assert (await get(url, "/health")).status_code == 200
        assert (await get(url, "/metrics", "for-the-scraper")).status_code == 200
        del store._run
        with trio.fail_after(60):
            while (await get(url, "/ready")).status_code != 200:
                await trio.sleep(0.05)


@pytest.mark.parametrize("tls", [False, True])
async def test_the_images_health_check_follows_ready(tmp_path, tls):
    dockerfile = (ROOT / "examples/deploy/Dockerfile").read_text().replace("\\\n", "")
    (check,) = re.findall("HEALTHCHECK .* CMD (.*)", dockerfile)
    cert = certificate(tmp_path / "server.pem") if tls else None
    async with open_node(runs_tasks=False, tls_cert=cert) as node:
        env = {
            "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
            "TOWN_PORT": (await node.listen()).rpartition(":")[2],
            "TOWN_TLS_CERT": str(cert or ""),
        }
        await trio.run_process(check, shell=True, env=env)
        node.services.inspector.traffic.ready = False
        red = await trio.run_process(check, shell=True, env=env, check=False, capture_stderr=True)
    assert (red.returncode, b"503" in red.stderr) == (1, True)


async def test_llms_txt_has_a_command_that_works_and_links_that_answer():
    async with open_node() as node:
        url, key = await node.listen(), (await node.issue()).key
        text = (await get(url, "/llms.txt")).text
        (command,) = re.findall(r"```sh\n(.*?)```", text, re.DOTALL)
        done = await trio.run_process(
            ["env", f"TOWN_API_KEY={key}", "bash", "-c", command], capture_stdout=True
        )
        assert b'"value":750' in done.stdout
        for path in set(re.findall(rf"\]\({url}(\S+?)\)", text)) - {"/mcp"}:
            assert (await get(url, path)).status_code == 200, path
    assert "x402" not in text


def test_a_run_imports_none_of_this(tmp_path):
    argv = [sys.executable, "-X", "importtime", "-m", "town", "run", "quote-clean", "--wire", "ws"]
    imported = subprocess.run(argv, cwd=tmp_path, capture_output=True, text=True, check=True).stderr
    assert "town.base.serving.hosting" in imported
    assert not re.findall(
        r"prometheus|town\.server\.(?:monitoring|logs|draining|cors)|service\.status", imported
    )


async def test_a_run_with_a_waiting_message_stays_listed_after_it_leaves_memory(monkeypatch):
    monkeypatch.setattr("town.coordinator.shard.IDLE_S", 0.05)
    async with open_node(runs_tasks=False) as node:
        call = node.dispatcher.call
        made = await call(Caller(admin_token=ADMIN_TOKEN), runs.CREATE_RUN, m.CreateRun(PROFILE))
        joined = await call(Caller(made.run_id), runs.JOIN, m.Join("buyer", made.join_tokens["buyer"]))
        await call(Caller(made.run_id, joined.session), runs.SEND, m.Send("m-1", "seller", "order", {}))
        await until(lambda: not any(made.run_id in it.path[-1] for it in node.services.inspector.actors()))
        assert [(run.run_id, run.waiting) for run in (await status_of(node)).runs] == [(made.run_id, 1)]
        await call(Caller(made.run_id, admin_token=ADMIN_TOKEN), runs.FINISH, runs.Nothing())
        assert (await status_of(node)).runs == []
