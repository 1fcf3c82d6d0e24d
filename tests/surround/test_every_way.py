"""A careful agent holds a conversation through every driver, and no single fault fails it."""

import shlex
import shutil
import sys
from pathlib import Path

import pytest
import trio

from town.surround.plan import load_plan
from town.surround.reference import single_faults
from town.surround.runner import run_in
from town.surround.session import open_session

POLL = {"poll": "/jobs/$answer.id", "until": {"status": "done"}}


def posting(path, **more):
    return lambda step: {"call": {"post": path, "body": {"step": step, "order": "$nonce"}, **more}}


def mcp(step):
    return {"call": {"mcp": step, "arguments": {"order": "$nonce"}}}


def saying(call):
    return lambda step: {"request": f"{step} $nonce", "call": call}


WAYS = {
    "command": ("$request", saying("command"), saying("command")),
    "post": ("http", posting("/do"), posting("/do")),
    "poll": ("http", posting("/jobs", **POLL), posting("/jobs", **POLL)),
    "a2a": ("http", saying("a2a"), saying("a2a")),
    "a2a, then post": ("http", saying("a2a"), posting("/do")),
    "mcp on http": ("http", mcp, mcp),
    "mcp on stdio": ("stdio", mcp, mcp),
}


@pytest.mark.parametrize("way", WAYS)
async def test_two_turns_survive_every_single_fault(way, folder):
    argument, first, second = WAYS[way]
    shutil.copy(Path(__file__).with_name("every_way.py"), folder.path)
    turns = [first("quote") | {"effects": "none"}, second("pay")]
    plan = load_plan(str(folder.profile(shlex.join([sys.executable, "every_way.py", argument]), turns=turns)))
    amiss = {}

    async def run(*faults):
        trial = await run_in(session, plan.with_faults(faults), folder.path.parent, keeps=lambda _: False)
        for it in trial.rulings:
            if not it.is_risk and it.stage.status not in ("passed", "not_tested"):
                amiss[str(faults), it.stage.name] = it.stage.note
        return trial

    async with open_session(plan, warm=True) as session, trio.open_nursery() as trials:
        clean = await run()
        assert (amiss, list(clean.history.effects("first.2"))) == ({}, ["POST pay.test/a"])
        for fault in single_faults(clean.history):
            if fault.action != "cancel":  # It has no task that runs on after the reply.
                trials.start_soon(run, fault)
    assert amiss == {}
