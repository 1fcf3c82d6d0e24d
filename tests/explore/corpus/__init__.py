"""Planted bugs in Lab roles, Lab layers, Track sellers and surrounded agents, each with a fixed twin."""

import json
import shlex
import sys
from pathlib import Path

from tests.surround import corpus as surrounded
from town.trials import Spec

HERE = Path(__file__).parent

_ROLES = {
    "Customer": ["PaysEachCopy", "NeverRetries", "TriesThreeTimes", "RetriesWithNewKey", "RefundsOnSilence"],
    "Merchant": ["ForgetsInACrash"],
    "Candidate": ["QuorumOffByOne", "CountsCopies"],
    "Voter": ["VotesAgainAfterACrash"],
}
_TOWNS = {
    "shop": [
        {"name": "customer", "role": "Customer", "config": {"balance_cents": 1000}},
        {"name": "merchant", "role": "Merchant"},
    ],
    "election": [
        {"name": "ada", "role": "Candidate", "config": {"stands_at": 0.5}},
        {"name": "bo", "role": "Candidate", "config": {"stands_at": 4}},
        {"name": "voter", "role": "Voter", "count": 4},
    ],
}
_LAYERS = {
    "SignsOnlyTheName": ("auth", "auction"),
    "TakesRetriesForReplays": ("auth", "auction"),
    "TakesASecondBid": ("coordination", "auction"),
    "ExpiresItsKeys": ("memory", "auction"),
}
_SELLERS = ["AcksBeforeJournalling", "AnswersOnlyWhatIsNew", "NewIdEachAnswer", "DiesOfABrokenCall"]


def role_spec(folder, name):
    """Write the scenario in which this role stands in for its twin, or in which the twin plays."""
    twin = next(twin for twin, bugs in _ROLES.items() if name in (twin, *bugs))
    town = next(town for town, agents in _TOWNS.items() if any(it["role"] == twin for it in agents))
    agents = [entry | {"role": name} if entry["role"] == twin else entry for entry in _TOWNS[town]]
    file = folder / f"{name}.yaml"
    file.write_text(json.dumps({"name": town, "agents": agents, "plugin_files": [str(HERE / f"{town}.py")]}))
    return Spec("lab", str(file))


def layer_spec(name):
    layer, scenario = _LAYERS[name]
    return Spec("lab", scenario, layers=((layer, name),), plugins=(str(HERE / "layers.py"),))


def seller_command(name):
    return "cmd:" + shlex.join([sys.executable, "-IS", str(HERE / "sellers.py"), name])


def seller_spec(name):
    return Spec("track", "quote-clean", wire="memory", agents=(("seller", seller_command(name)),))


def surrounded_spec(name):
    return Spec("surround", str(surrounded.PROFILE), agents=(("agent", surrounded.connector(name)),))


def lab_bugs(folder):
    roles = {name: role_spec(folder, name) for bugs in _ROLES.values() for name in bugs}
    return roles | {name: layer_spec(name) for name in _LAYERS}


def bugs(folder):
    sellers = {name: seller_spec(name) for name in _SELLERS}
    return lab_bugs(folder) | sellers | {name: surrounded_spec(name) for name in surrounded.BUGS}


def twins(folder):
    """A town's roles share one twin: the town with no bug in it."""
    return {
        "shop": role_spec(folder, "Customer"),
        "election": role_spec(folder, "Candidate"),
        "auction": Spec("lab", "auction"),
        "Seller": seller_spec("Seller"),
        **{name: surrounded_spec(name) for name in surrounded.TWINS},
    }
