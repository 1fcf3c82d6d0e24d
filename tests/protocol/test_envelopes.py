import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from protocol.envelopes import Call, encode, read_calls
from protocol.operations import OPERATIONS, Access, runs
from protocol.refusals import REFUSALS, Refused
from protocol.strict_json import is_too_deep

JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(st.characters(codec=None)),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=3), inner, max_size=3),
    max_leaves=8,
)


@given(JSON)
def test_a_body_is_read_unchanged_or_refused_exactly_when_it_cannot_be_recorded(value):
    args = {"message_id": "a", "to": "b", "kind": "c", "body": {"value": value}}
    text = json.dumps({"id": 1, "op": "send", "args": args})
    (call,) = read_calls(text.encode())
    try:
        json.dumps(json.loads(text), allow_nan=False, ensure_ascii=False).encode()
    except ValueError:
        with pytest.raises(Refused, match="invalid_json_value"):
            runs.SEND.read(call)
    else:
        assert runs.SEND.read(call).body == json.loads(text)["args"]["body"]


@given(st.binary(max_size=40) | JSON.map(lambda value: json.dumps(value).encode()))
def test_any_bytes_are_calls_or_a_refusal_that_can_be_sent(data):
    for read in (read_calls, lambda data: runs.ACK.read(Call.carrying(0, "ack", data))):
        try:
            assert read(data) is not None
        except Refused as refusal:
            error = json.loads(encode(refusal.error()))
        else:
            continue
        assert error["status"] in (400, 422)


@pytest.mark.parametrize("code", REFUSALS)
def test_a_refusal_keeps_its_code_through_either_wire(code):
    refusal = Refused(code)
    assert Refused.from_error(refusal.error()).error() == refusal.error()
    assert Refused.from_detail(code, refusal.detail()).detail() == refusal.detail()


def test_the_table_names_real_refusals_and_gives_agents_no_admin_tool():
    for operation in OPERATIONS.values():
        assert set(operation.errors) <= REFUSALS.keys()
        assert not (operation.access is Access.ADMIN and (operation.tool or operation.websocket))


def depth(value):
    if not isinstance(value, dict | list):
        return 0
    return 1 + max(map(depth, value.values() if isinstance(value, dict) else value), default=0)


@given(st.lists(st.tuples(st.booleans(), st.text('[]{}"\\é', max_size=4)), min_size=61, max_size=66), JSON)
def test_nesting_is_counted_whatever_the_strings_hold(layers, value):
    for as_object, text in layers:
        value = {text: value} if as_object else [text, value, text]
    assert is_too_deep(json.dumps(value).encode()) == (depth(value) > 64)
