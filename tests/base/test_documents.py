import json
from pathlib import Path
from typing import Annotated, Literal

import msgspec
import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from town.base import yaml_values
from town.base.documents import load_document, parse_document
from town.base.errors import InputError
from town.base.files import read_limited
from town.base.shapes import ShapeError


class Drop(msgspec.Struct, tag_field="action", tag="drop", forbid_unknown_fields=True):
    nth: Annotated[int, msgspec.Meta(ge=1)] = 1


class Delay(msgspec.Struct, tag_field="action", tag="delay", forbid_unknown_fields=True):
    start: float
    end: float

    def __post_init__(self):
        if self.end < self.start:
            raise ShapeError(("end",), "it must come after start.")


class Plan(msgspec.Struct, forbid_unknown_fields=True):
    name: str
    wire: Literal["memory", "http"] = "memory"
    faults: list[Drop | Delay] = []
    prices: dict[str, int] = {}
    seeds: tuple[int, ...] = ()
    format: Literal[1] = 1


PLAN = "# A plan\nname: café\nfaults:\n  - action: drop\n    nth: 2\n"
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | st.text(),
    lambda inner: st.lists(inner, max_size=4) | st.dictionaries(st.text(), inner, max_size=4),
    max_leaves=8,
)


def read(text):
    return parse_document(Path("plan.yaml"), text if isinstance(text, bytes) else text.encode()).convert(Plan)


@pytest.mark.parametrize(
    "saved",
    [
        PLAN.encode("utf-8-sig"),
        PLAN.encode("utf-16"),
        PLAN.replace("\n", "\r\n"),
        PLAN.replace("\n", "  \n\n"),
        f"---\n{PLAN}---\n",
        PLAN.rstrip(),
        json.dumps({"name": "café", "faults": [{"action": "drop", "nth": 2}]}, indent="\t"),
    ],
)
def test_a_file_reads_the_same_however_it_was_saved(saved):
    assert read(saved) == Plan("café", faults=[Drop(2)])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "plan.yaml: the file is empty"),
        ("- a", "does not hold a mapping"),
        ("name: caf\xe9 noir".encode("latin-1"), "not UTF-8"),
        ("name: a\nfaults:\n\t- b", "line 3: this is not valid YAML.*not tabs"),
        ("name:\xa0a\nwire: http", "no-break spaces"),
        ("```yaml\nname: a\n```", "Remove the ``` lines"),
        ("name: a\nformat: '1'", 'format: expected a whole number, got "1"'),
        ("name: a\nformat: 2", "format: expected 1, got 2"),
        ("name: a\nname: b", 'line 2: the key "name" is repeated'),
        ("name: a\n---\nname: b", "line 2: a second YAML document"),
        ("name: 010", "could be octal or decimal"),
        ("name: .inf", "not a number that JSON can hold"),
        ("name: 1e999", "not a number that JSON can hold"),
        ("name: !!python/object/apply:os.getpid []", "tag .* is not supported"),
        ("name: &a [*a]", "no finished anchor"),
        ("name: &a x\nwire: &a y", "line 2: the anchor &a is repeated"),
        ("name: " + "[" * 64 + "]" * 64, "more than 64 levels"),
        ("name: " + "[" * 100_000, "nest"),
        ("wire: http", 'line 1: "name" is missing'),
        ("name: 1.10", "name: expected text, got 1.1. Put it in quotes"),
        ("name: a\nwier: http\n---\n", 'line 2: wier: unknown key "wier". Did you mean "wire"'),
        ("name: a\nwire: HTTP", 'line 2: wire: unknown value "HTTP". Did you mean "http"'),
        ("name: a\nfaults:\n- nth: 1", r'line 3: faults\[0\]: "action" is missing'),
        ("name: a\nfaults:\n- action: dorp", 'unknown action "dorp". Did you mean "drop"'),
        ("name: a\nfaults:\n- action: drop\n  nth: 0", r"line 4: faults\[0\].nth: .*number >= 1, got 0"),
        ("name: a\nfaults:\n- action: delay\n  start: 2\n  end: 1", "line 5: .*end: it must come after"),
        ("name: a\nprices:\n  tea: true", "line 3: prices.tea: expected a whole number, got true"),
        ("name: a\nseeds:\n- 1\n- two", r'line 4: seeds\[1\]: expected a whole number, got "two"'),
    ],
    ids=lambda value: repr(value[:30]),
)
def test_a_refusal_names_the_line_the_field_and_the_cause(text, message):
    with pytest.raises(InputError, match=message):
        read(text)


def test_only_json_words_and_plain_numbers_are_special():
    parsed = yaml_values.parse(b"[no, on, 12:30, 2026-01-01, 0x10, 1_000, TRUE, ~, 1e3, -.5, '7', !!str 8]")
    assert parsed == ["no", "on", "12:30", "2026-01-01", "0x10", "1_000", True, None, 1e3, -0.5, "7", "8"]


def test_odd_scalars_can_stay_text():
    assert yaml_values.parse(b"[010, .inf, !!binary eA==, 1]", odd_scalars_as_text=True) == [
        *("010", ".inf", "eA=="),
        1,
    ]


def test_merges_prefer_own_keys_and_then_the_first_source():
    parsed = yaml_values.parse(b"a: &a {x: 1, y: 1}\nb: &b {y: 2, z: 2}\nc: {<<: [*a, *b], x: 3}")
    assert parsed["c"] == {"x": 3, "y": 1, "z": 2}


def test_aliases_count_at_their_expanded_size_and_depth():
    bomb = "a0: &a0 xxxxxxxxxx\n" + "".join(f"a{n}: &a{n} [*a{n - 1}, *a{n - 1}]\n" for n in range(1, 40))
    with pytest.raises(yaml_values.YamlError, match="over 32 MiB"):
        yaml_values.parse(bomb.encode())
    tower = "a0: &a0 []\n" + "".join(f"a{n}: &a{n} [*a{n - 1}]\n" for n in range(1, 64))
    with pytest.raises(yaml_values.YamlError, match="64 levels") as caught:
        yaml_values.parse(tower.encode())
    assert caught.value.line == 64


@given(VALUES)
def test_any_json_document_reads_as_json_does(value):
    document = {"value": value, "emoji": "😀 \\ud83d\\ude00"}
    assert yaml_values.parse(json.dumps(document).encode()) == document


@given(
    st.dictionaries(st.text("abc", min_size=1), st.lists(st.integers() | st.booleans() | st.text("ab :#-")))
)
def test_what_pyyaml_writes_reads_back(value):
    assert yaml_values.parse(yaml.safe_dump(value).encode()) == value


@given(
    st.lists(st.sampled_from([*"[]{},?\"'|\t\n", "name", ": ", "- ", "&a ", "*a ", "<<", "---\n", "1", " "]))
)
def test_any_text_gives_a_plan_or_a_message(pieces):
    try:
        outcome = read("name: a\n" + "".join(pieces)).name
    except InputError as error:
        outcome = str(error)
    assert outcome.startswith(("a", "plan.yaml"))


def test_a_missing_or_oversized_file_is_named(tmp_path):
    with pytest.raises(InputError, match=r"absent\.yaml: cannot be read"):
        load_document(tmp_path / "absent.yaml")
    (tmp_path / "big").write_bytes(bytes(11))
    with pytest.raises(InputError, match="over the limit"):
        read_limited(tmp_path / "big", 10)


@pytest.mark.parametrize("text", ["1e3", "010", "nULL", "True", "~", "", "-.5", "12:30", "no", "é\n"])
def test_text_that_town_writes_reads_back_as_text(text):
    value = {"body": {text: [text, 1e22, 1e-7, 3, None]}}
    assert yaml_values.parse(yaml_values.dump(value).encode()) == value
