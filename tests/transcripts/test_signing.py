import hashlib

import pytest
from nacl.signing import VerifyKey

from protocol.signing import Signer, verify, verify_bytes

SIGNER = Signer(bytes(range(32)))


def test_signature_covers_canonical_json_whatever_the_key_order():
    signature = SIGNER.sign({"b": 5.0, "a": "é"})
    VerifyKey(SIGNER.public_key).verify('{"a":"é","b":5.0}'.encode(), bytes.fromhex(signature))
    assert verify(SIGNER.public_hex, {"a": "é", "b": 5.0}, signature)
    assert not verify(SIGNER.public_hex, {"a": "é", "b": 6.0}, signature)
    assert not verify(Signer.generate().public_hex, {"a": "é", "b": 5.0}, signature)


@pytest.mark.parametrize("junk", ["", "zz", "00", "00" * 200, None])
def test_malformed_keys_and_signatures_do_not_verify(junk):
    assert not verify(junk, 1, SIGNER.sign(1))
    assert not verify(SIGNER.public_hex, 1, junk)


def test_message_bytes_cannot_move_into_the_signature():
    assert not verify_bytes(SIGNER.public_key, b"b", SIGNER.sign_bytes(b"ab") + b"a")


def test_agent_id_hashes_the_key_as_a_json_string():
    digest = hashlib.sha256(f'"{SIGNER.public_hex}"'.encode()).hexdigest()
    assert SIGNER.agent_id == "did:town:" + digest[:24]


def test_seed_round_trips_and_stays_out_of_repr():
    assert Signer.from_hex(SIGNER.seed_hex).public_hex == SIGNER.public_hex
    assert SIGNER.seed_hex not in repr(SIGNER)
    with pytest.raises(ValueError, match="32 bytes"):
        Signer.from_hex("00")
