"""Whatever the text, the parser gives a program or an `AtlError`, and so does running what it accepts."""

import json
import random
import re
from collections import Counter

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from protocol.atl import AtlError, Interpreter, Limits, check
from tests.support import ROOT

CASES = [
    case for case in json.loads((ROOT / "spec/atl/cases.json").read_text()) if "limit" not in case["name"]
]
TOKEN = re.compile(r"\w+|\s+|.")
PIECES = sorted({token for case in CASES for token in TOKEN.findall(case["source"]) if len(token) < 12})
PIECES += [
    "\x00",
    "\r",
    "\ud800",
    "\ufeff",
    "\u2028",
    "\x0c",
    '"""',
    "\\",
    "//",
    "#7 ",
    "lambda:",
    "1e999",
    " is ",
]
SMALL = Limits(loop_iterations=50, call_depth=8, string_chars=1000, container_items=100, integer_bits=256)


def attempt(source, fn="main", args=(), facts=None):
    interpreter = Interpreter(lambda uris: facts or {}, limits=SMALL)
    try:
        check(source, SMALL)
        interpreter.define(source)
        json.dumps(interpreter.call(fn, args).value, allow_nan=False)
    except AtlError as error:
        json.dumps([error.to_json(), error.trace], ensure_ascii=False).encode()
        return error.error_class
    return "ran"


def mutant(source, chance):
    tokens = TOKEN.findall(source)
    for _ in range(chance.randint(1, 3)):
        at = chance.randrange(len(tokens))
        same_sort = [piece for piece in PIECES if piece.isalnum() == tokens[at].isalnum()]
        tokens[at] = chance.choice(["", tokens[at] * 2, chance.choice(tokens), *chance.sample(same_sort, 3)])
    return "".join(tokens)


def test_damaged_programs_fail_only_in_atl_terms():
    chance, endings = random.Random(1), Counter()
    for case in CASES * 40:
        endings[attempt(mutant(case["source"], chance), case["fn"], case["args"], case.get("facts"))] += 1
    assert min(endings[each] for each in ("ran", "syntax", "security", "runtime")) > 30, endings


@settings(max_examples=150)
@given(st.text(), st.sampled_from(["", "fn main():\n  ", "fn main():\n  D ", "fn main("]))
def test_any_text_fails_only_in_atl_terms(text, start):
    assert attempt(start + text) in ("ran", "syntax", "security", "runtime", "limit")


@pytest.mark.parametrize(
    "body",
    [
        "D " + "(" * 5000 + "1" + ")" * 5000,
        "D " + "-" * 50_000 + "1",
        "D " + "+".join("1" * 50_000),
        "D " + "lambda: " * 500 + "1",
        "D " + "9" * 5000,
        "Q " + "n" * 201 + " = 1",
        "D 1 //" + "x" * 1_000_000,
        "".join(f"if 1:\n{'  ' * level}" for level in range(2, 110)) + "D 1",
        "".join(f"for i in [1]:\n{'  ' * level}" for level in range(2, 40)) + "D 1",
    ],
    ids=["brackets", "signs", "sum", "lambdas", "digits", "name", "source", "blocks", "loops"],
)
def test_oversized_source_is_a_limit(body):
    with pytest.raises(AtlError) as caught:
        check(f"fn main():\n  {body}")
    assert caught.value.error_class == "limit"


@pytest.mark.parametrize(
    "save",
    [
        lambda text: "\ufeff" + text,
        lambda text: text.replace("\n", "\r\n"),
        lambda text: text.replace("\n", "  \t\n\n"),
        str.rstrip,
    ],
)
def test_a_file_saved_another_way_means_the_same(save):
    interpreter = Interpreter()
    interpreter.define(save("fn main(n):\n  if n:\n    D 'yes' // sure\n  D 'no'\n"))
    assert interpreter.call("main", [1]).value == "yes"


@pytest.mark.parametrize(
    ("line", "error_class", "advice"),
    [
        ("return 1", "syntax", "D value"),
        ("n = 1", "syntax", "Q name = value"),
        ("D n // 2", "syntax", "floor(a / b)"),
        ("D f'{n}'", "security", "str()"),
        ("D lenn(n)", "runtime", "'len'"),
        ("D true", "runtime", "True"),
        ("D [n].append(1)", "runtime", "A xs += [item]"),
        ("D {'revenue': n}.revenu", "runtime", "'revenue'"),
        ("D 'a' + n", "runtime", "str()"),
    ],
)
def test_error_has_the_line_and_a_hint(line, error_class, advice):
    interpreter = Interpreter()
    with pytest.raises(AtlError) as caught:  # noqa: PT012
        interpreter.define(f"fn main(n):\n  Q m = 1\n  #40 {line}\n")
        interpreter.call("main", [1])
    assert (caught.value.error_class, caught.value.line) == (error_class, 40)
    assert advice in caught.value.hint


@pytest.mark.parametrize("closure", ["lambda: n", "any(it for it in n)"])
def test_each_function_holds_a_limited_number_of_closures(closure):
    def function(name, count):
        return f"fn {name}(n):\n" + f"  Q f = {closure}\n" * count

    most = Limits().closures
    assert len(check(function("a", most) + function("b", 1)).functions) == 2
    with pytest.raises(AtlError, match="b holds more than 1,000 lambdas") as caught:
        check(function("a", 1) + function("b", most + 1))
    assert (caught.value.error_class, caught.value.line) == ("limit", 3)
