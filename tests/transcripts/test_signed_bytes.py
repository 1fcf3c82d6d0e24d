"""The bytes under a signature, against published vectors and two other implementations."""

import json
import subprocess

import pytest
import rfc8785
from hypothesis import given, settings
from hypothesis import strategies as st

from protocol.signing import Signer
from protocol.transcripts import sign_fact
from protocol.transcripts.jcs import jcs
from tests.support import ROOT, program

VECTORS = ROOT / "spec/vectors/fact-signatures.json"
PUBLISHED = json.loads(VECTORS.read_text())

scalars = st.none() | st.booleans() | st.integers(-(2**53) + 1, 2**53 - 1) | st.text()
scalars |= st.floats(allow_nan=False, allow_infinity=False)
values = st.recursive(
    scalars, lambda inner: st.lists(inner) | st.dictionaries(st.text(), inner), max_leaves=6
)


@pytest.mark.parametrize("vector", PUBLISHED["vectors"], ids=lambda vector: vector["about"])
def test_published_vector(vector):
    signer = Signer.from_hex(PUBLISHED["seed_hex"])
    signed_at, expires_at = vector["signed_at"], vector.get("expires_at")
    ttl_s = expires_at and expires_at - signed_at
    fact = sign_fact(signer, vector["kind"], vector["name"], vector["value"], signed_at, ttl_s)
    [signature] = fact.signatures
    assert fact.signed_bytes(signed_at, expires_at).hex() == vector["signed_bytes_hex"]
    assert (signature.signature, signature.signer_pubkey) == (vector["signature"], PUBLISHED["signer_pubkey"])


@settings(max_examples=200)
@given(values)
def test_spelling_is_rfc_8785(value):
    assert jcs([value]) == rfc8785.dumps([value])


def test_every_magnitude_of_float_is_spelled_as_the_rfc_says():
    for number in (
        float(f"{digits}e{power}") for digits in (1, -12, 1.2345678901234567) for power in range(-30, 30)
    ):
        assert jcs([{"n": number}]) == rfc8785.dumps([{"n": number}])


def test_nan_is_not_signed_as_null():
    with pytest.raises(ValueError, match="JSON data"):
        jcs([{"n": float("nan")}])


IN_JAVASCRIPT = """
const crypto = require("crypto"), published = JSON.parse(require("fs").readFileSync(process.argv[1]));
const spell = (v) => Array.isArray(v) ? `[${v.map(spell)}]` : v && typeof v === "object"
  ? `{${Object.keys(v).sort().map((k) => `${JSON.stringify(k)}:${spell(v[k])}`)}}` : JSON.stringify(v);
const x = Buffer.from(published.signer_pubkey, "base64").toString("base64url");
const key = crypto.createPublicKey({format: "jwk", key: {kty: "OKP", crv: "Ed25519", x}});
for (const v of published.vectors.filter((v) => v.name !== "long")) {
  const times = v.expires_at ? [v.signed_at, v.expires_at] : [v.signed_at];
  const bytes = Buffer.from(`${v.canon ?? published.canon}\\n` + spell([v.kind, v.name, v.value, ...times]));
  console.log(crypto.verify(null, bytes, key, Buffer.from(v.signature, "base64")));
}
"""


def test_javascript_can_check_the_vectors_from_the_spec_alone():
    printed = subprocess.check_output([program("node"), "-e", IN_JAVASCRIPT, VECTORS], text=True)
    assert printed.split() == ["true"] * 6
