import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from protocol.canonical import canonical_bytes, fingerprint

QUOTE_CLEAN = {
    "name": "quote-clean",
    "task": {
        "kind": "quote",
        "sku": "widget",
        "quantity": 2,
        "unit_price_cents": 1995,
        "expected_total_cents": 3990,
    },
    "roles": {"buyer": "buyer", "seller": "seller"},
    "capabilities": {"buyer": [], "seller": ["quote.read"]},
    "fault": "none",
    "lease_seconds": 5.0,
    "evaluator": "stage-evaluator",
    "runtimes": {},
}


def test_fingerprints_equal_nanda_towns():
    request = {"sku": "widget", "quantity": 2, "unit_price_cents": 1995}
    assert fingerprint(request) == "sha256:df5674b3f743e6740901dcffc3755f137b3828a35cf1dc54ae3a5bc69c49cd87"
    assert (
        fingerprint(QUOTE_CLEAN) == "sha256:87a8ada4df2b3b2dc28fded719700e2db02559d8ed4e1647ffaf221e577eaa39"
    )


def test_the_spelling_is_the_documented_one():
    value = {"é": [5.0, 5, 1e16, 1e-07, None], "a": "\n\u2028😀"}
    assert canonical_bytes(value) == '{"a":"\\n\u2028😀","é":[5.0,5,1e+16,1e-07,null]}'.encode()


@pytest.mark.parametrize("value", [float("nan"), [float("inf")], "\ud800"], ids=ascii)
def test_what_json_cannot_hold_has_no_spelling(value):
    with pytest.raises(ValueError, match=r"float|surrogate"):
        canonical_bytes(value)


@given(
    st.dictionaries(st.text(), st.integers() | st.text() | st.floats(allow_nan=False, allow_infinity=False))
)
def test_the_spelling_survives_a_round_trip_and_any_key_order(value):
    spelled = canonical_bytes(value)
    assert canonical_bytes(json.loads(spelled)) == canonical_bytes(dict(reversed(value.items()))) == spelled
