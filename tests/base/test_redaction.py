import random
import string

import pytest

from town.base.redaction import Redactor, is_secret, secrets_in
from town.base.urls import bare_url, withhold_credentials, withhold_in_text


@pytest.mark.parametrize(
    "name", ["a2a-quote-agent-v2", "CustomerSupportAgentV2", "gpt4o-mini-2024-07-18", "oauth2a2aagentgateway"]
)
def test_a_name_in_a_path_stays(name):
    assert bare_url(f"https://a.test/{name}/rpc") == f"https://a.test/{name}/rpc"


def test_tokens_in_paths_are_withheld_and_stay_apart():
    rng = random.Random(1)
    alphabets = ["0123456789abcdef", string.ascii_letters + string.digits]
    tokens = ["".join(rng.choices(alphabet, k=32)) for alphabet in alphabets for _ in range(200)]
    tokens.append("550e8400-e29b-41d4-a716-446655440000")
    shown = [withhold_credentials(f"https://a.test/s/{token}/mcp") for token in tokens]
    assert [token for token, url in zip(tokens, shown, strict=True) if token in url] == []
    assert len(set(shown)) == len(tokens)
    assert [withhold_credentials(url) for url in shown] == shown


def test_a_label_keeps_its_link_to_a_commit():
    label = "https://a.test/commit/9fceb02d0ae598e95dc970b74767f19372d61af8"
    assert withhold_in_text(label) == label


def test_a_short_secret_goes_only_where_it_stands_alone():
    withhold = Redactor([("key", "4711"), ("page", "100"), ("auth", "true")])
    said = ["pin 4711", "147110", 4711, "100 true", "a\\n4711"]
    assert withhold(said) == ["pin [redacted]", "147110", "[redacted]", "100 true", "a\\n[redacted]"]


def test_a_secret_that_is_not_utf8_is_withheld_too():
    secret = b"caf\xe9-secret".decode(errors="surrogateescape")
    assert Redactor([("MY_KEY", secret)])(f"got {secret}") == "got [redacted]"


@pytest.mark.parametrize(
    "setting",
    [
        *(
            f"{name}=hunter2-hunter2"
            for name in [
                "STRIPE_SECRET_KEY",
                "STRIPE_KEY_LIVE",
                "OPENAI_API_KEY_2",
                "API_KEYS",
                "DATABASE_URL",
                "SENTRY_DSN",
                "SLACK_WEBHOOK_URL",
                "GOOGLE_APPLICATION_CREDENTIALS",
                "MYSQL_PWD",
                "SECRET_KEY_BASE",
                "GPG_PASSPHRASE",
                "AWS_ACCESS_KEY_ID",
                "PGPASSWORD",
                "TOWN_A2A_HEADERS",
                "--api-key",
                "authToken",
                "Authorization",
                "x-api-key",
            ]
        ),
        "DATABASE_URL=postgres://app:hunter2@db.test/app",
        "CACHE=redis://:hunter2@db.test",
        "SENTRY_DSN=https://0123abcd@o1.sentry.test/42",
        "ALERTS=https://hooks.chat.test/services/T1/B1/abc",
        "SEARCH=https://search.test/?api_key=hunter2",
        "DB=Server=db.test;Password=hunter2;",
        "ANYTHING=sk_live_" + "a1" * 12,
    ],
)
def test_a_secret_is_known_by_its_name_or_its_value(setting):
    assert is_secret(*setting.split("=", 1))


@pytest.mark.parametrize(
    "setting",
    [
        "PWD=/home/me/project",
        "OLDPWD=/home/me",
        "PATH=/usr/bin:/bin",
        "SSH_AUTH_SOCK=/tmp/agent.1",
        "XDG_SESSION_TYPE=wayland",
        "MAX_TOKENS=4096",
        "TOKENIZERS_PARALLELISM=false",
        "TLS_KEY_FILE=/etc/tls.pem",
        "BANK_URL=https://bank.test/v1?page=2&keyword=shoes",
        "TOKEN_URL=https://login.test/550e8400-e29b-41d4-a716-446655440000/token",
        "DATABASE_URL=postgres://app@localhost/app",
        "DATABASE_URL=sqlite:///app.db",
        "WEBHOOK_URL=http://127.0.0.1:8000/hook",
        "Idempotency-Key=order-17-refund",
        "PROMPT=Answer basic questions",
        "PLAN=basic plan",
        "API_KEY=",
    ],
)
def test_an_ordinary_setting_is_no_secret(setting):
    assert not is_secret(*setting.split("=", 1))


@pytest.mark.parametrize(
    "said",
    [
        r"ab\/cd+ef=",  # PHP
        r"ab/cd\u002Bef=",  # .NET
        r"ab/cd+ef\u003d",  # Gson
        r"ab\\\/cd+ef=",
        "ab/cd%2Bef%3D",
        "ab%2fcd%2bef%3d",
    ],
)
def test_a_secret_goes_whichever_characters_a_library_escapes(said):
    assert Redactor([("key", "ab/cd+ef=")]).text(f"<{said}> ab/cd") == "<[redacted]> ab/cd"


def test_a_secret_goes_in_each_spelling_and_so_does_the_password_inside_it():
    env = {
        "DATABASE_URL": "postgres://app:p%40ss-word@db.test/app",
        "BANK_KEY": 'k"é/y 123',
        "HOME": "/home/me",
    }
    argv = ["agent", "--token", "from-option", "--key=joined-up", "-H", "Authorization: Bearer in-header"]
    redactor = Redactor(secrets_in(env, argv))
    spellings = [env["DATABASE_URL"], "p@ss-word", 'k\\"\\u00e9/y 123', "k%22%C3%A9%2Fy+123"]
    for said in [*spellings, "from-option", "joined-up", "in-header"]:
        assert redactor.bytes(b"\xff /home/me " + said.encode()) == b"\xff /home/me [redacted]"


def test_secrets_are_learned_as_a_run_goes():
    redactor = Redactor(public={"sku": "widget"})
    assert redactor.text("abc-123-def") == "abc-123-def"
    redactor.add("authorization", "Bearer abc-123-def")
    redactor.add("key", "widget")
    assert redactor({"abc-123-def": ["widget"]}) == {"[redacted]": ["widget"]}
