import shlex
import sys
from pathlib import Path

import msgspec

from town.agents.connectors import Connector
from town.evidence.verify import verify
from town.track.loading import Found, find_profile
from town.track.plan import Plan
from town.track.runner import run_track

EXCHANGE = ["accepted", "claimed", "received", "processed", "response", "correct"]
FAULT_STAGES = {
    "quote-clean": [],
    "quote-crash-restart": ["recovered_after_restart", "stale_fence_rejected"],
    "quote-drop-wakeup": ["wakeup_loss_tolerated"],
    "quote-duplicate-delivery": ["duplicate_recognized"],
    "quote-lost-ack": ["ack_retry_survived"],
}


def python(*words):
    return shlex.join([sys.executable, *map(str, words)])


def plain_agent(*flaws):
    return python(Path(__file__).with_name("plain_agent.py"), *flaws)


async def play(out, name, *, seller=None, buyer=None, changes=None, wire="memory", **options):
    """Run a profile, and check that its bundle verifies."""
    found = Found(msgspec.structs.replace(find_profile(name).profile, **(changes or {})))
    agents = {role: Connector("cmd", cmd) for role, cmd in {"seller": seller, "buyer": buyer}.items() if cmd}
    bundle = await run_track(Plan(found, agents, wire, **options), out)
    checked = verify(bundle.path)
    assert (checked.problems, checked.replayed) == ([], True)
    return bundle


def all_passed(name):
    return dict.fromkeys([*EXCHANGE, *FAULT_STAGES[name]], "passed") | {"portable_identity": "not_tested"}


def first_break(bundle):
    return next(stage for stage in bundle.result.stages if stage.status != "passed")
