import pytest

from tests.lab.towns import events, setup_of, stage, stock
from tests.support import statuses, town, town_json
from town import Agent
from town.base.errors import InputError
from town.evidence.verify import verify
from town.lab import load, role, simulate
from town.lab.runs import Request, run

VOTE = """\
name: vote
agents:
  - {name: box, role: ballot_box, config: {choices: [yes, no]}}
  - name: ann
    role: voter
    config: {choice: no}
"""
BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n}, ' * 9}]\n" for n in range(12))


def written(tmp_path, text):
    (path := tmp_path / "scenario.yaml").write_text(text)
    return path


@pytest.mark.parametrize(
    ("text", "line", "words"),
    [
        (VOTE + "sede: 1", 7, 'Did you mean "seed"'),
        (VOTE.replace("role: voter", "role: votr"), 5, 'Did you mean "voter"'),
        (VOTE.replace("{choice:", "{choise:"), 6, 'Did you mean "choice"'),
        (VOTE.replace("{choice: no}", "{}"), 6, '"choice" is missing'),
        (VOTE.replace("choice: no", "choice: true"), 6, "quotes"),
        (VOTE.replace("choice: no", "choice: no, balance_cents: -1"), 6, "expected a whole number >= 0"),
        (VOTE.replace("name: ann", "name: box"), 4, '"box" is repeated'),
        (
            VOTE + "  - {name: v, role: acceptor, count: 2}\n  - {name: v-2, role: acceptor}",
            8,
            '"v-2" is repeated',
        ),
        (VOTE + "  - {name: v, role: acceptor, count: 1000000}", 2, "over the limit of 1,000,000"),
        (VOTE + "layers: {auht: plain.v1}", 7, 'Did you mean "auth"'),
        (VOTE + "layers: {reputation: reputation.v1}", 7, 'Did you mean "trust"'),
        (VOTE + "layers: {auth: plain.v2}", 7, 'Did you mean "plain.v1"'),
        (VOTE + "faults:\n  - {action: dorp}", 8, 'Did you mean "drop"'),
        (VOTE + "faults:\n  - {action: drop_rate, rate: 20}", 8, "<= 1"),
        (VOTE + "faults:\n  - {action: crash, agent: anne, at: 1}", 8, 'Did you mean "ann"'),
        (VOTE + "faults:\n  - {action: crash, agent: ann, at: 5, restart: 2}", 8, "must be after 5"),
        (VOTE + "faults:\n  - {action: drop, from: bob}", 8, 'unknown agent "bob"'),
        (VOTE + "faults:\n  - {action: partition, groups: [[ann], [ann]]}", 8, "already in a group"),
        (VOTE + "expect_fail: [taly]", 7, 'Did you mean "tally"'),
        (VOTE + "invariants: [nothing]", 7, "unknown invariant"),
        (VOTE + "plugin_files: [absent.py]", 7, "there is no file"),
        (VOTE + "seed: 010", 7, "octal or decimal"),
        (VOTE + "name: again", 7, "is repeated"),
        (BOMB, 8, "aliases expanded"),
        ("name: old\nagents: {count: 4}\nfailures: {mesage_drop: 0.1}", 3, 'Did you mean "message_drop"'),
        ("name: old\nagents: {count: 4}\nduration: soon", 3, "ticks: 1000"),
    ],
    ids=lambda value: str(value)[-20:],
)
def test_bad_scenario_is_refused_with_its_line_and_the_fix(text, line, words, tmp_path):
    with pytest.raises(InputError) as refusal:
        load(written(tmp_path, text))
    assert f"line {line}: " in str(refusal.value)
    assert words in str(refusal.value)


def test_refusal_exits_2_and_leaves_nothing(tmp_path):
    town("run", written(tmp_path, VOTE + "sede: 1"), "--out", tmp_path / "runs", exits=2)
    assert not (tmp_path / "runs").exists()


def test_no_is_a_word_and_line_endings_change_nothing(tmp_path):
    plain = simulate(load(written(tmp_path, VOTE)))
    assert events(plain, "message_sent", kind="vote_result")[0].detail["body"]["winner"] == "no"
    assert (
        simulate(load(written(tmp_path, "\ufeff" + VOTE.replace("\n", "\r\n\r\n")))).trace_digest
        == plain.trace_digest
    )


def exported(bundle):
    return "".join(path.read_text() for path in bundle.path.iterdir() if path.is_file())


def test_redacted_value_is_in_no_file_however_it_travels(tmp_path):
    @role("careless")
    class Careless(Agent):
        async def on_start(self, ctx):
            key, limit = ctx.config["api"]["key"], ctx.config["limit"]
            await ctx.send(
                ctx.name, "hello", {"deep": [{"key": "made-at-run-time"}], "echo": "made-at-run-time"}
            )
            await ctx.send(ctx.name, "hello", {"header": f"Bearer {key}", "most": limit, key: 1})
            await ctx.remember(key, 1)
            await ctx.pay(ctx.name, 0, key)
            raise ValueError(f"{key} is over {limit}")

    agents = [{"name": "ann", "role": "careless", "config": {"api": {"key": 's3cret"é'}, "limit": 918273}}]
    fault = {"action": "corrupt", "field": "key", "value": "planted-value"}
    setup = setup_of(
        {"agents": agents},
        Careless,
        redact_fields=["key", "limit"],
        description="up to 918273.",
        faults=[fault],
    )
    bundle = run(Request("careless"), tmp_path, setup)
    assert [
        word for word in ("s3cret", "918273", "made-at-run-time", "planted-value") if word in exported(bundle)
    ] == []
    assert statuses(bundle.result.stages).items() >= {"privacy": "passed", "agents_ran": "failed"}.items()
    assert verify(bundle.path).replayed


def test_check_that_needs_a_redacted_value_is_inconclusive(tmp_path):
    bundle = run(Request("auction"), tmp_path, setup_of("auction", redact_fields=["valuation_cents"]))
    assert statuses(bundle.result.stages)["award"] == "not_enough_evidence"
    assert not any(
        f":{cents}" in exported(bundle).replace(": ", ":") for cents in ("650,", "650}", "900,", "900}")
    )
    assert verify(bundle.path).replayed


@pytest.mark.parametrize(
    "name", ["marketplace", "auction", "voting", "consensus", "supply_chain", "capability_spoofing"]
)
def test_redacting_any_field_never_fails_a_sound_run(name):
    keys = {key for entry in stock(name)["agents"] for key in entry.get("config", {})}
    keys |= {
        key for event in simulate(load(name)).events for key in [*event.detail, *event.detail.get("body", ())]
    }
    for key in sorted(keys):
        outcome = simulate(setup_of(name, redact_fields=[key]))
        assert outcome.verdict in ("passed", "incomplete"), (key, outcome.stages)
        assert stage(outcome, "privacy").status == "passed"


def test_private_limits_can_be_redacted_at_no_cost():
    assert simulate(setup_of("marketplace", redact_fields=["cap_cents", "floor_cents"])).verdict == "passed"


@pytest.mark.parametrize("task", ["voting", "auction", "raft_log", "supply_chain", "spoofing", "marketplace"])
def test_legacy_file_runs_at_full_population_and_drop_rate(task, tmp_path):
    text = f"name: old\nagents: {{count: 40}}\ntask: {{type: {task}}}\n"
    text += "duration: 'ticks: 9000'\nfailures: {message_drop: 0.4, gremlins: 3}"
    setup = load(written(tmp_path, text))
    outcome = simulate(setup)
    assert (outcome.verdict, stage(outcome, "original_scenario").status) == ("passed", "not_tested")
    assert (setup.scenario.agents[0].count, setup.scenario.faults[0].rate) == (40, 0.4)
    assert "Failures not modelled: gremlins." in setup.scenario.adaptations


def test_legacy_partition_and_byzantine_fraction_are_modelled(tmp_path):
    text = """\
name: old
agents: {roles: [{name: leader, count: 1}, {name: node, count: 9}]}
task: {type: consensus}
failures:
  byzantine_agents: 0.2
  network_partition: {groups: [[leader-0, node-0], [node-1, node-2, node-3, node-4, node-5, node-6]]}
  partition_heal_at_tick: 100
"""
    outcome = simulate(load(written(tmp_path, text)))
    assert outcome.verdict == "passed"
    assert {event.subject for event in events(outcome, "agent_lied")} == {"node-8", "node-9"}
    assert events(outcome, "message_sent", kind="commit")[0].at > 10


def test_commands(tmp_path):
    listed = {row["name"]: row["verdict"] for row in town_json("scenarios")}
    assert (listed["auction"], listed["capability_spoofing_weak_auth"]) == ("passed", "failed")
    result = town_json("run", "capability_spoofing_weak_auth", "--out", tmp_path, exits=1)
    compared = town_json("compare", "capability_spoofing", "--swap", "auth=plain.v1", "--out", tmp_path)
    assert compared["changed"] == ["spoof_detected", "containment", "honest_trade_completed"]
    assert [event["kind"] for event in compared["first_difference"].values()] == [
        "signature_invalid",
        "card_registered",
    ]
    assert result["messages"] > 0
    assert all(verify(path).replayed for path in tmp_path.glob("sim-*"))
    assert "changes nothing" in town("compare", "auction", "--swap", "auth=hmac.v1", exits=2).stderr


def test_legacy_liars_that_nobody_talks_to_do_not_spoil_the_verdict(tmp_path):
    text = "name: old\nagents: {roles: [{name: buyer, count: 5}, {name: seller, count: 25}]}\n"
    text += "failures: {byzantine_agents: 0.8}"
    outcome = simulate(load(written(tmp_path, text)))
    assert 0 < len({event.subject for event in events(outcome, "agent_lied")}) < 24
    assert outcome.verdict == "passed"
