"""Every command's help, and the answers to slips."""

import shlex

import click
import pytest
from click.testing import CliRunner

from town.cli.app import town


def walk(group, path=()):
    context = click.Context(group)
    for name in group.list_commands(context):
        command = group.get_command(context, name)
        yield (*path, name), command
        if isinstance(command, click.Group):
            yield from walk(command, (*path, name))


COMMANDS = dict(walk(town))
NO_ANSWER = {"ui", "completion", "coordinator", "serve", "serve-api", "serve-mcp"}


def output(*words):
    return CliRunner().invoke(town, words, prog_name="town", terminal_width=78).output


@pytest.mark.parametrize("path", COMMANDS, ids=" ".join)
def test_help_has_an_example_that_parses(path):
    text = output(*path, "--help")
    example = text.rpartition("Example: ")[2].splitlines()[0]
    assert f"town {' '.join(path)}" in example
    words = shlex.split(example[example.index("town ") :].partition(" >")[0].rstrip(")"))[1:]
    used = max((known for known in COMMANDS if tuple(words[: len(known)]) == known), key=len)
    command = COMMANDS[used]
    context = command.context_class(command)
    if type(command).parse_args is click.Command.parse_args:
        _, extra, _ = command.make_parser(context).parse_args(words[len(used) :])
        assert extra == []
    assert not [line for line in text.partition("Commands:")[2].splitlines() if line.endswith("...")]


def test_every_command_with_an_answer_can_give_it_as_json():
    for path, command in COMMANDS.items():
        if not isinstance(command, click.Group) and path[-1] not in NO_ANSWER:
            assert any("--json" in param.opts for param in command.params), path


def test_with_no_terminal_town_lists_every_command_by_job():
    text = output()
    assert text.index("town explore -- ") < text.index("Test your own agent:") < text.index("Serve:")
    assert all(f"\n  {path[0]} " in text for path in COMMANDS)


@pytest.mark.parametrize(
    ("typed", "meant"),
    [("verfy", "verify"), ("atl rnu", "run"), ("run --tmeout 1", "--timeout"), ("--verison", "--version")],
)
def test_a_slip_gets_the_nearest_name(typed, meant):
    assert meant in output(*typed.split()).partition("Did you mean")[2]


@pytest.mark.parametrize(
    ("typed", "fix"),
    [("--allow url:x", "Add --kiosk"), ("--port 0", "Add --web"), ("--kiosk --allow x", "kind")],
)
def test_an_option_of_ui_that_would_do_nothing_is_refused(typed, fix):
    assert fix in str(CliRunner().invoke(town, ["ui", *typed.split()]).exception)


@pytest.mark.parametrize(
    "typed",
    ["run gate.yaml", "run a2a-resilience", "explore a2a-quote-intent", "test-agent --url x --profile y"],
)
def test_a_path_profile_in_the_wrong_place_is_sent_to_the_right_one(typed, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "gate.yaml").write_text("request: hello\nexpect: {pattern: hello}")
    assert "--path-profile" in str(CliRunner().invoke(town, typed.split()).exception)


@pytest.mark.parametrize("command", ["explore", "run"])
def test_long_lists_of_options_are_under_headings_and_the_agents_come_first(command):
    text = output(command, "--help")
    assert text.index("Calling your agent") < text.index("  --post PATH") < text.index("For a Lab scenario")
    assert text.partition("Other options:")[2].split()[:2] == ["-h,", "--help"]
