import sys
import time

import pytest

from actors import Stalled
from tests.lab.towns import layer_like, outcome_of, stage
from tests.support import ROOT, statuses, town, town_json
from town import Agent
from town.base.errors import InputError
from town.evidence.verify import verify
from town.lab import Catalog, Violation, invariant, load, role, simulate
from town.lab.contracts import PROMISES, broken_promises
from town.lab.layers import DEFAULT_LAYERS, STOCK_LAYERS
from town.lab.runs import Request, run

SECOND_PRICE = ROOT / "examples/second_price.py"
HEAD = "from town import Agent\nfrom town.lab import *\n"
HEAD += "from town.lab.layers.records import KeyValueMemory as Memory\n"


@pytest.mark.parametrize("layer", DEFAULT_LAYERS)
def test_default_plugin_keeps_its_contract(layer):
    assert PROMISES[layer]
    assert broken_promises(layer, STOCK_LAYERS[layer][DEFAULT_LAYERS[layer]]) == []


@pytest.mark.parametrize(
    ("layer", "method"),
    list(
        zip(
            DEFAULT_LAYERS,
            [
                "send",
                "envelope",
                "key",
                "publish",
                "verify",
                "update",
                "refund",
                "bid",
                "accept",
                "remember",
                "redact",
                "attest",
            ],
            strict=True,
        )
    ),
)
def test_contract_catches_a_method_that_does_nothing(layer, method):
    assert broken_promises(layer, layer_like(layer, **{method: lambda *_: None}))


@pytest.mark.parametrize(
    ("source", "words"),
    [
        (
            "@register('memory', 'x.v1')\nclass X:\n def __init__(s, w): pass\n remember = print",
            "line 4: x.v1 does not fit the memory layer: add the method recall(self, agent, key)",
        ),
        (
            "@register('memory', 'x.v1')\nclass X(Memory):\n def recall(s, key): pass",
            "X.recall(self, agent, key), which does not fit",
        ),
        (
            "@register('memory', 'x.v1')\nclass X(Memory):\n async def recall(s, a, k): pass",
            "not `async def`",
        ),
        ("@register('memory', 'x.v1')\nclass X(Memory):\n def __init__(s): pass", "X(world)"),
        ("@register('memroy', 'x.v1')\nclass X(Memory): pass", 'Did you mean "memory"'),
        ("@register('memory', 'kv.v1')\nclass X(Memory): pass", "Town already has the memory kv.v1"),
        (
            "@role('x')\nclass X(Agent):\n def handle_hello(s, c, m): pass",
            "X.handle_hello must be `async def`",
        ),
        ("@role('x')\nclass X: pass", "subclass of town.Agent"),
        ("@invariant('x')\ndef x(spec, trace): pass", "x(trace)"),
        ("@invariant('privacy')\ndef x(trace): pass", 'already has a stage "privacy"'),
        ("x = 1", "holds no plugin"),
        ("from nandatown.layers import register", "Import from town.lab"),
        ("x = (", "line 4: SyntaxError"),
        ("\n1 / 0", "line 5: ZeroDivisionError"),
        ("while True:\n pass", "still loading"),
    ],
)
def test_plugin_that_does_not_fit_is_refused_at_load(source, words, tmp_path, monkeypatch):
    monkeypatch.setattr("town.lab.plugins.LOAD_TIMEOUT_S", 0.1 if "while" in source else 20)
    (path := tmp_path / "plugin.py").write_text(HEAD + source)
    with pytest.raises(InputError) as refusal:
        load("auction", plugins=[path])
    assert words in str(refusal.value)


def test_plugin_is_known_only_to_the_run_that_loaded_it():
    swap = {"coordination": "second_price.v1"}
    outcome = simulate(load("auction", plugins=[SECOND_PRICE], layers=swap))
    assert outcome.verdict == "passed"
    assert "650 cents" in stage(outcome, "award").note
    with pytest.raises(InputError, match="unknown coordination plugin"):
        load("auction", layers=swap)


def test_installed_package_offers_plugins_by_entry_point(tmp_path, monkeypatch):
    (info := tmp_path / "town_extra-1.dist-info").mkdir()
    (info / "METADATA").write_text("Name: town-extra\nVersion: 1\n")
    (info / "entry_points.txt").write_text("[town.plugins]\nextra = town_extra\n")
    source = (
        "@register('memory', 'extra.v1')\nclass X(Memory): pass\n@invariant('unasked')\ndef f(trace): pass"
    )
    (tmp_path / "town_extra.py").write_text(HEAD + source)
    monkeypatch.syspath_prepend(tmp_path)
    outcome = simulate(load("auction", layers={"memory": "extra.v1"}))
    del sys.modules["town_extra"]
    assert outcome.verdict == "passed"
    assert "unasked" not in statuses(outcome.stages)


def test_roles_and_invariants_come_from_plugin_files_and_verify_runs_none(tmp_path):
    for name in ("gossip.py", "gossip.yaml"):
        (tmp_path / name).write_bytes((ROOT / "examples" / name).read_bytes())
    bundle = run(Request(str(tmp_path / "gossip.yaml")), tmp_path)
    assert (
        statuses(bundle.result.stages).items() >= {"heard_once": "passed", "everyone_told": "passed"}.items()
    )
    (tmp_path / "gossip.py").write_text("raise SystemExit")
    assert verify(bundle.path).replayed
    assert "verify does not run it again" in bundle.result.stages[0].note


def violated(trace):
    raise Violation(*trace.sent("auction_bid", sender="bidder-y"), expected="no bid", seen="one")


def asserts(trace):
    assert not trace.find("task_awarded", winner="bidder-y")


def spins(trace):
    while True:
        pass


@pytest.mark.parametrize(
    ("check", "status", "words"),
    [
        (violated, "failed", "Expected no bid; saw one (event ev-"),
        (asserts, "failed", "AssertionError"),
        (spins, "failed", "spins (test_plugins.py"),
        (lambda trace: "".join(trace.find("no_such_kind")), "not_enough_evidence", "found an event"),
        (lambda trace: not trace.find("task_awarded"), "not_enough_evidence", "must return a note"),
        (
            lambda trace: f"{len(trace.find('bid_placed', subject='auctioneer/auction'))} bids.",
            "passed",
            "2 bids.",
        ),
    ],
)
def test_invariant(check, status, words):
    judged = stage(
        outcome_of("auction", invariant("mine")(check), turn_timeout=0.1 if check is spins else 10), "mine"
    )
    assert judged.status == status
    assert words in judged.note


def test_an_invariant_that_asks_for_more_than_it_reads_does_not_pass():
    @invariant("mine", reads=["task_awarded"])
    def nobody_pays(trace):
        assert trace.find("task_awarded")
        assert not trace.find("payment_settled")

    judged = stage(outcome_of("auction", nobody_pays), "mine")
    assert (judged.status, '"payment_settled"' in judged.note) == ("not_enough_evidence", True)


@pytest.mark.parametrize(
    "is_wrong",
    [
        lambda trace: trace.sent("auction_open")[0].detail["body"]["item"] == "anything",
        lambda trace: trace.sent("auction_open") and trace.sent("auction_open", body={"item": "anything"}),
    ],
)
def test_an_invariant_cannot_pass_by_comparing_a_redacted_value(is_wrong):
    def check(trace):
        assert not is_wrong(trace)

    judged = stage(outcome_of("auction", invariant("mine")(check), redact_fields=["item"]), "mine")
    assert (judged.status, "redacted" in judged.note) == ("not_enough_evidence", True)


def test_layers_command_checks_contracts(tmp_path):
    assert {row["layer"] for row in town_json("layers", "--plugin", SECOND_PRICE, "--check")} == set(
        DEFAULT_LAYERS
    )
    (path := tmp_path / "bad.py").write_text(
        HEAD + "@register('memory', 'x.v1')\nclass X(Memory):\n def recall(s, a, k): pass"
    )
    assert "the last value written is recalled" in town("layers", "--plugin", path, "--check", exits=1).stdout


def test_what_a_plugin_prints_stays_out_of_the_json(tmp_path):
    (path := tmp_path / "loud.py").write_text("print('hello')\n" + SECOND_PRICE.read_text())
    assert town_json("run", "auction", "--plugin", path, "--out", tmp_path)["verdict"] == "passed"


def test_the_watchdog_leaves_alone_the_script_that_defined_the_plugins_and_started_the_run():
    @role("idle")
    class Idle(Agent):
        pass

    def spin():
        time.sleep(60)

    catalog = Catalog()
    catalog.add([Idle], "script")
    with catalog.watch(0.01, progress=lambda: 0):
        time.sleep(0.1)
        with pytest.raises(Stalled):
            spin()
