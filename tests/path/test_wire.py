"""Properties of the parsers that face other people's bytes."""

from contextlib import suppress
from typing import get_args

import trio
from hypothesis import given, settings
from hypothesis import strategies as st

from protocol.a2a import values
from protocol.a2a.cards import card_problems, interfaces_of, skills_of
from protocol.a2a.decode import WireError, decode_update
from protocol.a2a.encode import encode_result
from town.base.errors import InputError
from town.base.http import Stream
from town.base.urls import bare_url, normalise_url, withhold_credentials

KEYS = "task message status state parts text data file artifact artifacts history id taskId role url skills"
KEYS += " supportedInterfaces additionalInterfaces protocolVersion tags"
names = st.text("abc", min_size=1, max_size=3)
json_values = st.recursive(
    st.none() | st.booleans() | st.integers() | names,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(KEYS.split()), inner),
    max_leaves=10,
)
parts = st.lists(
    st.builds(values.Part, text=st.text(max_size=5))
    | st.builds(values.Part, data=json_values)
    | st.builds(values.Part, file=st.fixed_dictionaries({"raw": names}, optional={"filename": names})),
    min_size=1,
    max_size=2,
)
messages = st.builds(values.Message, names, parts, st.sampled_from(["user", "agent"]), names, names)
statuses = st.builds(values.Status, st.sampled_from(get_args(values.State)), st.none() | messages)
artifacts = st.builds(values.Artifact, names, parts)
updates = (
    messages
    | st.builds(
        values.Task, names, names, statuses, st.lists(artifacts, max_size=2), st.lists(messages, max_size=1)
    )
    | st.builds(values.StatusUpdate, names, names, statuses)
    | st.builds(values.ArtifactUpdate, names, names, artifacts, st.booleans())
)


@settings(max_examples=60)
@given(updates)
def test_what_is_written_in_either_version_reads_back_the_same(update):
    for version in values.VERSIONS:
        assert decode_update(encode_result(update, version)) == update


@given(json_values)
def test_any_json_is_read_or_refused_in_our_words(value):
    with suppress(WireError):
        assert isinstance(decode_update(value), values.Update)
    if isinstance(value, dict):
        assert all(isinstance(it.url, str) for it in interfaces_of(value))
        assert all(isinstance(tag, str) for it in skills_of(value) for tag in it.tags)
        assert "name is missing" in card_problems(value)


@given(
    st.lists(st.lists(names, min_size=1, max_size=2)),
    st.sampled_from(["\n", "\r\n", "\r"]),
    st.integers(1, 9),
)
def test_events_survive_any_line_ending_and_any_cut(events, newline, size):
    text = "".join(
        ": ping\nevent: x\n" + "".join(f"data: {line}\n" for line in lines) + "\n" for lines in events
    )
    data = (text + "data: unfinished\n").replace("\n", newline).encode()

    async def chunks():
        for start in range(0, len(data), size):
            yield data[start : start + size]

    async def read():
        return [event.decode().split("\n") async for event in Stream(200, {}, chunks()).event_data()]

    assert trio.run(read) == events


@given(
    st.sampled_from(["", "http://"]), st.text(":/?#@%[] a", max_size=3), st.sampled_from(["", ":80/x", ":x"])
)
def test_a_password_is_never_shown_however_it_breaks_the_url(scheme, awkward, tail):
    typed = f"{scheme}me:SECRET{awkward}SECRET@host{tail}?key=SECRET"
    try:
        shown = withhold_credentials(url := normalise_url(typed)) + bare_url(url)
    except InputError as refusal:
        shown = str(refusal)
    assert "secret" not in shown.lower()
