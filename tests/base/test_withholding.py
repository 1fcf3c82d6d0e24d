import random
import string

import pytest

from town.base.urls import bare_url, withhold_credentials, withhold_in_text
from town.base.withholding import Withholder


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
    withhold = Withholder([("key", "4711"), ("page", "100"), ("auth", "true")])
    said = ["pin 4711", "147110", 4711, "100 true", "a\\n4711"]
    assert withhold(said) == ["pin [redacted]", "147110", "[redacted]", "100 true", "a\\n[redacted]"]


def test_a_secret_that_is_not_utf8_is_withheld_too():
    secret = b"caf\xe9-secret".decode(errors="surrogateescape")
    assert Withholder([("MY_KEY", secret)])(f"got {secret}") == "got [redacted]"
