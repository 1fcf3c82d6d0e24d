import pytest

from town.base.errors import InputError
from town.modes import mode_to_run
from town.surround.plan import load_plan

BAD = [
    ({"request": None}, '"request" is missing'),
    ({"request": None, "turns": ["Pay.", {"call": "command"}]}, 'cannot call it by "command"'),
    ({"turns": ["Pay."]}, 'either "request" or "turns"'),
    ({"request": None, "turns": [{"requst": "Pay."}]}, 'Did you mean "request"'),
    ({"call": {"post": "/a", "poll": "/b"}}, 'both "poll" and "until"'),
    ({"call": {"body": {}}}, 'either "post" or "mcp"'),
    ({"expect": {"pattern": ".*"}}, "any answer meets this"),
    ({"call": "comand"}, 'Did you mean "command"'),
    ({"reach": ["https://db.test/"]}, "HOST or HOST:PORT"),
    ({"observe": {"seats": {"query": "select 1"}}}, 'either "sqlite"'),
    ({"tools": {"a": {"undoes": "b"}}}, 'with an effect "b"'),
    ({"faults": [{"action": "stal", "at": "model"}]}, 'Did you mean "stall"'),
    ({"command": None}, "--agent agent=cmd:"),
    ({"command": "no-such-program"}, "does not exist"),
    ({"directory": "nowhere"}, "no such folder"),
    ({"env": {"A": "$modle"}}, 'Did you mean "model"'),
    ({"env": {"A=B": "$model"}}, "cannot hold this"),
    ({"tools": {"model": {}}}, "Rename the tool"),
    ({"tools": {"mcp": {}}}, "MCP is served at /mcp"),
    ({"tools": {"a": {}, "b": {"http": "POST /a"}}}, "a is served at /a"),
    ({"tools": {"a": {"http": "/a"}}}, "a method and a path"),
    ({"tools": {"a": {"http": "GET /{id}"}}}, 'unknown argument "id"'),
    ({"tools": {"a": {"idempotency_key": "key"}}}, "Add effect: true"),
    ({"tools": {"a": {"returns_after": {"a": 1}}}}, "unknown tool with an effect"),
    ({"model": [{"call": "charge"}]}, 'then one "say"'),
    ({"model": [{"call": "charge", "say": "Hi"}]}, 'either "call" or "say"'),
    ({"faults": [{"action": "lose_reply", "at": "chrage"}]}, 'Did you mean "charge"'),
    ({"faults": [{"action": "broken_call", "at": "charge"}]}, "a tool has no such fault"),
    ({"faults": [{"action": "stall"}]}, '"at" is missing'),
    ({"faults": [{"action": "kill", "at": "model", "lasting": True}]}, "happens once"),
]


@pytest.mark.parametrize(("changes", "message"), BAD, ids=[message for _, message in BAD])
def test_a_bad_profile_gets_one_message_with_the_fix(profile_file, changes, message):
    with pytest.raises(InputError) as refusal:
        load_plan(str(profile_file(**{"command": "true"} | changes)))
    assert message in str(refusal.value)


def test_town_must_own_the_agents_process(profile_file):
    with pytest.raises(InputError, match="agent=cmd:COMMAND"):
        load_plan(str(profile_file()), {"agent": "external"})


def test_a_file_saved_on_windows_gives_the_same_plan(profile_file):
    file = profile_file(command="true")
    clean = load_plan(str(file))
    file.write_bytes(b"\xef\xbb\xbf" + file.read_bytes().replace(b"\n", b"\r\n\r\n"))
    assert load_plan(str(file)) == clean


@pytest.mark.parametrize("option", ["seed", "wire", "model", "layer"])
def test_the_other_modes_options_are_refused(profile_file, option):
    assert mode_to_run(str(profile_file()), {}).kind == "surround"
    with pytest.raises(InputError, match=f"--{option} is"):
        mode_to_run(str(profile_file()), {option: 1})
