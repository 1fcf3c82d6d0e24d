"""The bugs that are planted in examples/protocols, each named after its witness."""

from tests.support import ROOT
from town.trials import Spec

FOLDER = ROOT / "examples/protocols"
PROTOCOLS = sorted(path.stem for path in FOLDER.glob("*.yaml"))
WITNESSES = {path.stem: path for path in sorted(FOLDER.glob("witnesses/*.yaml"))}

# Planted, with witnesses made by hand, after the search was finished and by an author who had not read it.
# The search is never tuned on these.
BLIND = [
    "counter-forgets_number",
    "counter-short_memory",
    "lease_lock-forgets_fence",
    "paxos-counts_twice",
    "paxos-forgets_accepted",
    "paxos-reuses_ballot",
    "raft-matches_whole_log",
    "raft-obeys_old_leader",
    "raft-stale_replies",
    "raft-votes_again",
    "two_phase_commit-counts_twice",
    "two_phase_commit-presumes_early",
]


def spec_of(name):
    """For `PROTOCOL-BUG`, or for the sound `PROTOCOL`. It has no faults of its own."""
    protocol, _, bug = name.partition("-")
    settings = {"bug": bug or "none"}
    if bug in ("counts_copies", "stale_replies"):  # Of three nodes, one answer is a majority already.
        settings["node.count"] = "5"
    return Spec("lab", str(FOLDER / f"{protocol}.yaml"), settings=tuple(settings.items()))
