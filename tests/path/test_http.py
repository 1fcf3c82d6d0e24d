"""The parts of the HTTP policy that no Path stage shows."""

import logging

import pytest

from tests.path.support import CARD_PATH, Scripted, http
from town.base.http import HttpFailure, exchange, new_client


async def test_no_cookie_is_kept_and_no_address_is_logged(caplog):
    caplog.set_level(logging.INFO)
    async with (
        Scripted(card=http({}, 200, "Set-Cookie: a=b\r\n")).running() as server,
        new_client() as client,
    ):
        for _ in range(2):
            await exchange(client, "GET", f"{server.url}{CARD_PATH}?key=hunter2", timeout_s=60)
    assert ["cookie" in headers for _, _, headers in server.requests] == [False, False]
    assert "hunter2" not in caplog.text


async def test_a_body_may_be_exactly_the_budget():
    undeclared = b"HTTP/1.1 200 OK\r\nConnection: close\r\n\r\n12345"
    async with Scripted(card=undeclared).running() as server, new_client() as client:
        url = server.url + CARD_PATH
        assert (await exchange(client, "GET", url, timeout_s=60, bytes_max=5)).json() == 12345
        with pytest.raises(HttpFailure, match="over the limit of 4 bytes"):
            await exchange(client, "GET", url, timeout_s=60, bytes_max=4)


@pytest.mark.parametrize(
    ("suffix", "headers"),
    [("00000", {}), ("/\x00", {}), ("", {"X-Key": "hunter2\n"}), ("", {"X-Key": "hunter2é"})],
)
async def test_a_request_that_cannot_be_sent_fails_without_quoting_it(suffix, headers):
    async with Scripted().running() as server, new_client() as client:
        with pytest.raises(HttpFailure, match=r"not a URL|cannot carry") as failure:
            await exchange(client, "GET", server.url + suffix, headers=headers, timeout_s=60)
    assert "hunter2" not in str(failure.value)
    assert server.requests == []
