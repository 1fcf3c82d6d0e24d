import pytest
from hypothesis import given
from hypothesis import strategies as st

from town.catalog.secret_scan import Redactor, find_secrets

# Put together here, so that no scanner takes this file for a leak.
RANDOM = "q7Zr2Lm9" + "Xw4Tb8Kd" + "1Vn6Hs3Jp5Gc0Fy2Ea9U"
SECRETS = {
    "AKIA{}": ("Q7ZR2LM9XW4TB8KD", "an AWS access key"),
    "ghp_{}": (RANDOM, "a GitHub token"),
    "sk_live_{}": (RANDOM, "a Stripe key"),
    "sk-ant-api03-{}": (RANDOM, "a model API key"),
    "xoxb-{}": (RANDOM, "a Slack token"),
    "eyJhbGciOiJI.eyJzdWIiOiIx.{}": (RANDOM, "a JSON web token"),
    "postgres://admin:{}@db.test/x": ("hunter2", "a password in a URL"),
    '"API_KEY": "{}"': (RANDOM, "a credential"),
    '"{{\\"client_secret\\": \\"{}\\"}}"': (RANDOM, "a credential"),
    "Authorization: Bearer {}": (RANDOM, "a credential"),
    '"first\\nghp_{}"': (RANDOM, "a GitHub token"),
    "-----BEGIN RSA PRIVATE " + "KEY-----\n{}\n-----END": (RANDOM * 2, "a private key"),
}


@pytest.mark.parametrize("form", SECRETS)
def test_a_secret_is_found_once_on_its_line_and_withheld(form):
    value, kind = SECRETS[form]
    text = f"één\r\ntwo\r\n{form.format(value)} after"
    assert [(found.kind, found.line) for found in find_secrets(text.encode())] == [(kind, 3)]
    shown = Redactor()(text)
    assert value not in shown
    assert shown.startswith("één\r\ntwo\r\n")
    assert shown.endswith(" after")


@pytest.mark.parametrize(
    "text",
    [
        'token = os.environ["TOKEN"]',
        "password: password123",
        "api_key: YOUR_API_KEY_1a2b3c",
        "token = make_sha256sum(data)",
        "https://user:password@host.test and https://user:${PASSWORD}@host.test",
        "task-0123456789abcdef0123456789",
        "Bearer authentication-is-required",
        "tokenUrl: https://auth.test/oauth2/v1a2/token",
        "-----BEGIN PRIVATE " + "KEY-----\n...\n-----END",
    ],
)
def test_ordinary_text_is_left_alone(text):
    assert find_secrets(text.encode()) == []
    assert Redactor()(text) == text


@given(st.text(), st.text())
def test_a_known_secret_is_withheld_wherever_else_it_appears(before, after):
    redact = Redactor(find_secrets(f"password={RANDOM}".encode()))
    shown = redact(before + RANDOM + after)
    assert shown.startswith(f"{before}[redacted]")
    assert RANDOM[-4:] not in shown


def test_cutting_a_line_short_leaves_no_part_of_a_secret():
    assert "ghp_" not in Redactor().line(f"{'a' * 225} ghp_{RANDOM}")
