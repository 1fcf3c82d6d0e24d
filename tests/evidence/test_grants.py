import pytest

from protocol.grants import Credentials, GrantRefused, PinnedIdentity, check_action, check_join, issue_grant
from protocol.signing import Signer

CONTROLLER, STRANGER = Signer(bytes(32)), Signer(b"\x01" * 32)
PINNED = PinnedIdentity.of(CONTROLLER)


def join_body(controller=CONTROLLER, run_id="run-1", name="seller", now=1000.0, **options):
    text = issue_grant(controller, run_id, now=now, **options).to_text()
    return Credentials.from_text(text).join_body("run-1", name) | {"name": "seller"}


def changed(body, **fields):
    return body | {"grant": body["grant"] | fields}


def test_a_grant_allows_what_it_names_until_it_expires():
    body = join_body(permissions=["join", "claim"], lifetime_s=10)
    grant = check_join(PINNED, run_id="run-1", now=1000, **body)
    check_action(grant, "claim", now=1009.9)
    with pytest.raises(GrantRefused, match="permission_denied"):
        check_action(grant, "send", now=1000)
    with pytest.raises(GrantRefused, match="expired"):
        check_action(grant, "claim", now=1010)


@pytest.mark.parametrize(
    ("reason", "body"),
    [
        ("expired", join_body(now=0.0, lifetime_s=1000)),
        ("not_yet_valid", join_body(now=5000.0)),
        ("other_run", join_body(run_id="run-2")),
        ("other_identity", join_body(STRANGER)),
        ("permission_denied", join_body(permissions=["send"])),
        ("bad_session_proof", join_body(name="buyer")),
        ("bad_session_proof", join_body() | {"session_proof": join_body()["session_proof"]}),
        ("bad_grant_signature", changed(join_body(STRANGER), agent_id=PINNED.agent_id)),
        ("bad_grant_signature", changed(join_body(), expires_at=1e12)),
        ("bad_grant_signature", changed(join_body(), expires_at=float("nan"))),
        ("bad_grant_signature", join_body() | {"grant_signature": "not hex"}),
        ("malformed_grant", changed(join_body(), permissions="join")),
        ("malformed_grant", join_body() | {"grant": None}),
    ],
)
def test_a_bad_join_is_refused_by_name(reason, body):
    with pytest.raises(GrantRefused) as caught:
        check_join(PINNED, run_id="run-1", now=1000, **body)
    assert caught.value.reason == reason


def test_a_role_with_no_pin_takes_no_grant():
    with pytest.raises(GrantRefused, match="no_identity_pinned"):
        check_join(None, run_id="run-1", now=1000, **join_body())


def test_a_grant_is_checked_as_another_issuer_spelled_it():
    credentials = issue_grant(CONTROLLER, "run-1", now=1000.0)
    grant = credentials.grant | {"issued_at": 1000, "note": "a field that Town does not know"}
    body = Credentials(grant, CONTROLLER.sign(grant), credentials.session_private).join_body(
        "run-1", "seller"
    )
    assert check_join(PINNED, run_id="run-1", now=1000, **body).agent_id == CONTROLLER.agent_id


def test_no_secret_goes_further_than_it_must():
    credentials = issue_grant(CONTROLLER, "run-1", now=0)
    assert CONTROLLER.seed_hex not in credentials.to_text()
    assert credentials.session_private not in f"{credentials!r} {credentials.join_body('run-1', 'seller')}"
    with pytest.raises(GrantRefused, match="TOWN_GRANT is not a grant") as caught:
        Credentials.from_text(credentials.to_text()[:-3])
    assert credentials.session_private[:8] not in str(caught.value)


def test_a_pin_cannot_pair_an_identifier_with_another_key():
    with pytest.raises(ValueError, match="not the identifier"):
        PinnedIdentity(CONTROLLER.agent_id, STRANGER.public_hex)
