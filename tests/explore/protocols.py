"""The bugs that are planted in examples/protocols, each named after its witness."""

from tests.support import ROOT
from town.trials import Spec

FOLDER = ROOT / "examples/protocols"
PROTOCOLS = sorted(path.stem for path in FOLDER.glob("*.yaml"))
WITNESSES = {path.stem: path for path in sorted(FOLDER.glob("witnesses/*.yaml"))}

# Drawn by lot before the search was designed. It is never tuned on these.
HELD_OUT = [
    "counter-forgets_seen",
    "counter-high_water_mark",
    "lease_lock-fences_writes_only",
    "lease_lock-lease_from_grant",
    "lease_lock-no_fencing",
    "paxos-accepts_without_promising",
    "paxos-forgets_promise",
    "paxos-mixes_ballots",
    "paxos-stale_promises",
    "raft-commits_unchecked",
    "raft-forgets_vote",
    "two_phase_commit-gives_up",
    "two_phase_commit-unlogged_abort",
]


def spec_of(name):
    """For `PROTOCOL-BUG`, or for the sound `PROTOCOL`. It has no faults of its own."""
    protocol, _, bug = name.partition("-")
    settings = {"bug": bug or "none"}
    if bug == "counts_copies":  # Of three nodes, one vote is a majority already.
        settings["node.count"] = "5"
    return Spec("lab", str(FOLDER / f"{protocol}.yaml"), settings=tuple(settings.items()))
