import pytest

from town.base.urls import normalise_url


@pytest.mark.parametrize(
    ("typed", "scheme"),
    [
        *(
            (local, "http")
            for local in ("localhost:8940", "[::1]:80", "agent:80", "10.0.0.5:80", "box.local")
        ),
        *((far, "https") for far in ("agent.example.com", "agent.example.com:8443", "localhost:443")),
    ],
)
def test_plain_http_is_guessed_only_for_a_local_address(typed, scheme):
    assert normalise_url(typed) == f"{scheme}://{typed}"
