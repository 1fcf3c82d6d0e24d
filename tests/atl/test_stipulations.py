"""An `S` is refused if it could vary, and an answer says which ones it reused."""

import itertools
import re
from contextlib import suppress

import pytest

from protocol.atl import AtlError, Interpreter, check
from tests.atl.random_programs import FACTS, Author


def function(body):
    return "fn main(n):\n" + "".join(f"  {line}\n" for line in body.split("; "))


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ("X f = load(n); S k = f.revenue", "n"),
        ("Q m = 1; A m += n; A m += 1; S k = m", "n"),
        ("Q m = 1; if n:;   Q m = 2; S k = m", "n"),
        ("Q m = 1; O:large n > 1; R m = 2; S k = m", "n"),
        ("Q m = 1; try:;   X f = load(n); except:;   Q m = 2; S k = m", "n"),
        ("Q m = 0; for i in range(9):;   if i == n:;     break;   A m += 1; S k = m", "n"),
        ("Q m = 1; Q f = lambda: m; Q m = n; S k = f()", "n"),
        ("if n:;   S k = 1; else:;   S k = 2", "n"),
        ("for i in [1, 2]:;   S k = i", "i"),
        ("Q m = 0; while m < 3:;   S k = m;   A m += 1", "m"),
    ],
)
def test_one_that_could_vary_is_refused(body, cause):
    for reader in (check, Interpreter().define):
        with pytest.raises(AtlError, match=f"syntax error on line .*: S k depends on '{cause}'"):
            reader(function(body))


@pytest.mark.parametrize(
    "body",
    [
        "S k = sum([n for n in [1, 2]])",
        "Q m = 3; S k = m; Q m = n",
        "Q n = 3; S k = n",
        "if n:;   Q m = 3;   S k = m",
        "if n:;   S k = 3; else:;   S k = 3",
        "for i in range(n):;   Q m = 3;   S k = m",
        "for i in range(n):;   Q j = i; Q m = 0; for i in [1, 2]:;   A m += i; S k = m",
    ],
)
def test_one_that_cannot_vary_is_kept(body):
    agent = Interpreter()
    agent.define(function(f"{body}; D k"))
    results = [agent.call("main", [n]) for n in (1, 2)]
    assert [(result.value, result.reused) for result in results] == [(3, []), (3, ["k"])]


def test_no_random_one_that_is_accepted_varies():
    accepted = 0
    for seed in range(12):
        lines = Author(seed).program().split("\n")
        for place, name in itertools.product(
            range(3, lines.index("fn helper(p, m=p + 1):"), 4), ("n", "xs", "s")
        ):
            indent = re.match(" *", lines[place])[0]
            source, seen = "\n".join([*lines[:place], f"{indent}S probe = {name}", *lines[place:]]), set()
            for argument in (2, 0, -3):
                agent = Interpreter(
                    lambda uris: FACTS,
                    on_fact=lambda fact, seen=seen: (
                        fact.name == "probe" and seen.add(repr(fact.value["data"]))
                    ),
                )
                with suppress(AtlError):
                    agent.define(source)
                    agent.call("main", [argument])
            assert len(seen) <= 1, f"seed {seed}:\n{source}"
            accepted += len(seen)
    assert accepted > 5


def test_a_stored_source_with_one_that_varies_keeps_its_other_functions_and_its_facts():
    source = "fn revenue(uri):\n  S kept = load(uri)\n  D kept\nfn last():\n  S kept = 0\n  D kept\n"
    agent = Interpreter()
    agent.restore({"revenue": source, "last": source})
    agent.inherit({}, {"kept": {"data": 1080, "conf": 8}})
    assert agent.call("last").value == 1080
    with pytest.raises(AtlError, match=r"line 2: S kept depends on 'uri'.* Use Q or A"):
        agent.call("revenue", ["Bolt"])
    agent.define("fn revenue(uri):\n  Q kept = uri\n  D kept")
    assert agent.call("revenue", ["Bolt"]).value == "Bolt"
