from pathlib import Path

import pytest

from town.base.documents import parse_document
from town.base.errors import InputError
from town.evidence.expectations import Expectation
from town.evidence.strictness import as_meant
from town.path.loading import load_profile
from town.track.loading import find_profile


def read(text):
    document = parse_document(Path("task.yaml"), f"expect: {text}".encode())
    return as_meant(document.convert(Expectation, ("expect",)), document, ("expect",))


@pytest.mark.parametrize(
    "text",
    [
        "{}",
        "{fields: {}}",
        "{pattern: ''}",
        "{pattern: '.*'}",
        "{pattern: '^.*$'}",
        "{pattern: 'paid|'}",
        "{schema: {}}",
        "{schema: {title: Quote, total: {type: integer}}}",
        "{schema: {allOf: [{format: email}]}}",
    ],
)
def test_an_expectation_that_anything_meets_is_refused(text):
    with pytest.raises(InputError, match="line 1: expect: any answer meets this"):
        read(text)


def test_a_misspelt_keyword_is_refused():
    with pytest.raises(InputError, match=r'expect\.schema\.requires: .* Did you mean "required"'):
        read("{schema: {type: object, requires: [total]}}")


@pytest.mark.parametrize(
    ("text", "good", "bad"),
    [
        ("{pattern: '^(?!Error)'}", "fine", "Error"),
        ("{pattern: '^[^E]*$'}", "fine", "Error"),
        ("{schema: {not: {const: Error}}}", "fine", "Error"),
        ("{schema: {required: [total]}}", {"total": 1}, "Error"),
        ("{schema: {properties: {eta: {required: [days]}}}}", {"eta": {"days": 1}}, {"eta": "soon"}),
        ("{schema: {items: {minimum: 0}}}", [1], ["Error"]),
        ("{schema: {anyOf: [{required: [a]}, {required: [b]}]}}", {"b": 1}, "Error"),
        ("{schema: {type: [object, 'null'], anyOf: [{required: [a]}]}}", None, {}),
        ("{schema: {$ref: '#/$defs/q', $defs: {q: {required: [a]}}}}", {"a": 1}, "Error"),
    ],
)
def test_an_expectation_tells_a_good_answer_from_a_bad_one(text, good, bad):
    assert not list(read(text).mismatches(good))
    assert list(read(text).mismatches(bad))


def test_path_and_track_profiles_are_read_so(tmp_path):
    (path := tmp_path / "path.yaml").write_text("request: hi\nexpect: {schema: {required: [total]}}")
    (track := tmp_path / "track.yaml").write_text(
        "name: t\nrequest: {kind: ask, body: {}}\nresponse: {kind: answer, schema: {required: [total]}}"
    )
    assert load_profile(str(path)).value.expect.schema["type"] == "object"
    assert find_profile(str(track)).profile.response.schema["type"] == "object"
