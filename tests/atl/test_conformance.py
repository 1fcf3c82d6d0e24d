import re

import pytest

from protocol.atl import DEFAULT_LIMITS, AtlError, Interpreter, Result
from protocol.atl.cases import Case, difference
from protocol.atl.runtime.library import library_for
from tests.support import ROOT
from town.tasks.sandbox.files import read_case_file


@pytest.mark.parametrize("case", read_case_file(ROOT / "spec/atl/cases.json"), ids=lambda case: case.name)
def test_published_case_passes(case):
    interpreter = Interpreter(lambda uris: case.facts)
    try:
        interpreter.define(case.source)
        outcome = interpreter.call(case.fn, case.args)
    except AtlError as error:
        outcome = error
    assert difference(case, outcome) is None


@pytest.mark.parametrize(
    ("expected", "outcome", "report"),
    [
        ({"value": [4]}, Result([4.0], "x", []), None),
        ({"value": {"a": True}}, Result({"a": 1}, "x", []), 'expected {"a": true}, got {"a": 1}'),
        ({"value": [1]}, Result([1, 2], "x", []), "expected [1], got [1, 2]"),
        ({"value": None, "conf": 5}, Result(None, "x", []), "expected conf 5, got x"),
        ({"error": "limit"}, Result(None, "x", []), "expected a limit error, got null"),
        ({"error": "limit"}, AtlError("runtime", "no"), "expected a limit error, got a runtime error: no"),
        ({"value": 1}, AtlError("syntax", "no", line=2), "expected 1, got a syntax error on line 2: no"),
    ],
)
def test_difference_says_what_was_expected(expected, outcome, report):
    assert difference(Case("case", "", **expected), outcome) == report


def test_grammar_lists_exactly_the_functions_and_methods_there_are():
    rows = re.findall(
        r"^\| (\w+) \| `([a-z_ ]+)` \|$", (ROOT / "spec/atl/grammar.md").read_text(), re.MULTILINE
    )
    listed, library = {row: names.split() for row, names in rows}, library_for(DEFAULT_LIMITS)
    functions = [name for row in ("numbers", "collections", "text") for name in listed.pop(row)]
    assert sorted(functions) == sorted(library.functions)
    methods = {(kind.__name__, name) for name, kinds in library.methods.items() for kind in kinds}
    assert {(kind, name) for kind, names in listed.items() for name in names} == methods
