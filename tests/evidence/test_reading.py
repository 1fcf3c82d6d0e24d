"""replay, board and report, and what becomes of markup in each rendering."""

import json
from xml.etree import ElementTree

from markdown_it import MarkdownIt

from tests.evidence.samples import MARKUP, as_nanda_town, edit, reseal, run, with_markup
from town.evidence.bundle import open_bundle
from town.evidence.junit import render_junit


def test_replay_filters_by_kind_agent_and_time(cli, copy_of):
    track, lab = copy_of("track"), copy_of("lab")
    everything = [json.loads(line) for line in (track / "events.jsonl").read_text().splitlines()]
    assert cli("replay", track, "--json") == everything
    assert len(cli("replay", track).splitlines()) == len(everything)
    claims = cli(
        "replay", track, "--kind", "MESSAGE_CL*", "--kind", "*_crashed", "--agent", "seller", "--json"
    )
    assert [event["kind"] for event in claims] == [
        "message_claimed",
        "participant_crashed",
        "message_claimed",
    ]
    times = [event["at"] for event in cli("replay", lab, "--json")]
    between = cli("replay", lab, "--since", 0.5, "--until", 0.6, "--json")
    assert [event["at"] for event in between] == [at for at in times if 0.5 <= at <= 0.6] != []


def test_replay_says_why_nothing_matches(cli, bundle):
    assert 'Did you mean "message_claimed"' in cli("replay", bundle, "--kind", "mesage_claimed")
    assert 'Did you mean "seller"' in cli("replay", bundle, "--agent", "Seller")
    assert cli("replay", bundle, "--since", 9999, "--json") == []
    assert "after --until" in cli("replay", bundle, "--since", 2, "--until", 1, exits=2)


def test_a_changed_bundle_is_not_read_out_as_if_sound(cli, copy_of):
    bundle = copy_of("path")
    edit(bundle / "result.json", lambda it: it.update(verdict="passed"))
    for command in ("report", "replay"):
        assert "result.json: has changed" in cli(command, bundle, exits=1)


def test_the_board_ranks_verified_runs_and_counts_each_once(cli, copy_of, tmp_path):
    assert "No verified bundles" in cli("board")
    track, failure = copy_of("track"), copy_of("path", "runs/last-week")
    cli("mirror", track, "runs/z-mirror")
    run(tmp_path / "runs", "run", "--wire", "memory")
    forged, foreign = copy_of("path", "runs/forged"), as_nanda_town(copy_of("track", "runs/foreign"))
    edit(forged / "result.json", lambda it: it.update(verdict="passed"))
    reseal(forged)
    cli("receipt", failure, "--release", "v2")
    board = cli("board", "--json")
    assert [(line["pass_rate"], line["verdicts"]) for line in board["lines"]] == [
        (1.0, {"passed": 2}),
        (0.0, {"failed": 1}),
    ]
    assert board["lines"][1]["subject"].endswith("release v2")
    assert {tmp_path / entry["bundle"] for entry in board["left_out"]} == {forged, foreign}
    assert "100%   quote-crash-restart" in cli("board")


def test_the_board_joins_seeds_and_keeps_a_swapped_layer_apart(cli):
    for options in (["--seed", 1], ["--seed", 2]):
        cli("run", "capability_spoofing", *options)
    cli("run", "capability_spoofing", "--layer", "auth=plain.v1", exits=1)
    assert [(line["subject"], line["verdicts"]) for line in cli("board", "--json")["lines"]] == [
        ("3 simulated agents", {"passed": 2}),
        ("3 simulated agents, auth=plain.v1", {"failed": 1}),
    ]


def test_markup_stays_text_in_markdown_junit_the_badge_and_the_terminal(cli, bundle):
    with_markup(bundle)
    shown = MARKUP.replace("\x1b", "\\x1b")
    tokens = MarkdownIt().enable("table").parse(cli("report", bundle, "--markdown"))
    inline = [child for token in tokens for child in token.children or ()]
    assert {child.type for child in inline} == {"text", "strong_open", "strong_close"}
    assert shown in [child.content for child in inline]

    assert ElementTree.fromstring(render_junit(open_bundle(bundle))).find("testsuite").get("name") == shown

    cli("proof", bundle)
    badge = ElementTree.parse(bundle / "badge.svg")
    assert {node.tag.split("}")[1] for node in badge.iter()} == {"svg", "title", "rect", "text"}
    assert shown in badge.findtext("{*}title")

    for command in ("report", "replay", "board", "receipt"):
        output = cli(command, bundle)
        assert "\x1b" not in output
        assert "<img src=x" in output


def test_junit_has_a_case_for_each_stage(original):
    suite = ElementTree.fromstring(render_junit(open_bundle(original("path")))).find("testsuite")
    assert [suite.get(count) for count in ("tests", "failures", "errors", "skipped")] == ["6", "1", "0", "2"]
    assert "3990" in suite.find("testcase[@name='semantic_result']/failure").get("message")
