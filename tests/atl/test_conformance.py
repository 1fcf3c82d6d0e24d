from pathlib import Path

import pytest

from protocol.atl import AtlError, Result
from protocol.atl.cases import Case, difference, read_cases, run_case

DOCUMENT = (Path(__file__).parents[2] / "spec/atl/cases.json").read_bytes()


@pytest.mark.parametrize("case", read_cases(DOCUMENT), ids=lambda case: case.name)
def test_published_case_passes(case):
    assert difference(case, run_case(case)) is None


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


def test_case_file_may_have_a_bom_and_crlf():
    assert read_cases(b"\xef\xbb\xbf" + DOCUMENT.replace(b"\n", b"\r\n")) == read_cases(DOCUMENT)


def test_case_that_expects_nothing_is_refused():
    with pytest.raises(ValueError, match="either a `value` or an `error`"):
        read_cases(b'[{"name": "n", "source": ""}]')
