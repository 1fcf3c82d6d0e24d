import pytest

from protocol.atl import AtlError, Interpreter, Result
from protocol.atl.cases import Case, difference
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
