"""`load` against servers of the test's own: credentials, pace, conditional requests and broken HTTP."""

import json
import ssl
import time
from contextlib import asynccontextmanager, suppress
from email.utils import formatdate

import h11
import msgspec
import pytest
import trio

from actors import open_background
from tests.access.test_settings import certificate
from tests.tasks.nodes import LOAD, gather, open_node, refused
from town import Expiring, RunTask, TryLater, run_pipeline
from town.base import http_getter
from town.base.errors import InputError
from town.tasks.http_fetcher import open_http_fetcher
from town.tasks.sandbox.run import FetchError

TOKEN = "a-token/for-tests"
HANG_UP = b"<hang up>"


def reply(status=200, body='{"n": 1}', **headers):
    fields = {"Content-Type": "application/json", "Content_Length": len(body), **headers}
    lines = "".join(f"{name.replace('_', '-')}: {value}\r\n" for name, value in fields.items())
    return f"HTTP/1.1 {status} Status\r\n{lines}\r\n{body}".encode()


class Api:
    """Requests are read by h11. `answer(target, headers)` gives the very bytes to send."""

    def __init__(self, answer, trickle):
        self.answer, self.trickle, self.seen, self.times, self.connections = answer, trickle, [], [], 0

    async def serve(self, stream):
        self.connections += 1
        with suppress(trio.BrokenResourceError):
            while data := await stream.receive_some():
                (parser := h11.Connection(h11.SERVER)).receive_data(data)
                request = parser.next_event()
                self.seen.append(
                    (request.target.decode(), {k.decode(): v.decode() for k, v in request.headers})
                )
                self.times.append(time.monotonic())
                sent, hangs_up, _ = self.answer(*self.seen[-1]).partition(HANG_UP)
                for piece in [sent[at : at + 7] for at in range(0, len(sent), 7)] if self.trickle else [sent]:
                    await stream.send_all(piece)
                if hangs_up:
                    return


@asynccontextmanager
async def api(answer=lambda target, headers: reply(), tls=None, trickle=False):
    served, (listener,) = Api(answer, trickle), await trio.open_tcp_listeners(0, host="127.0.0.1")
    served.url = f"http{'s' * bool(tls)}://127.0.0.1:{listener.socket.getsockname()[1]}"
    async with open_background() as nursery:
        listeners = [trio.SSLListener(listener, tls, https_compatible=True) if tls else listener]
        await nursery.start(trio.serve_listeners, served.serve, listeners)
        yield served


async def test_credentials_go_to_their_origin_alone_and_come_back_in_nothing(monkeypatch):
    for name, value in {"API_TOKEN": TOKEN, "SECOND": "another-secret", "VERSION": "2024-01-01"}.items():
        monkeypatch.setenv(name, value)

    def echo(_target, headers):
        return reply(body=json.dumps({"n": list(headers.values())}).replace("/", "\\/"))

    async with api(echo) as private, api() as public:
        origin = f"{private.url}, Bearer=API_TOKEN,header=X-Acme:SECOND,header=Acme-Version:VERSION"
        async with open_node(fetch_origins=(origin, public.url)) as node:
            town = await node.tenant()
            echoed = (await town.run("a", "get", [f"{private.url}/me"], source=LOAD, pool_id="p")).value
            await town.run("a", "get", [f"{public.url}/"])
            kept = msgspec.json.encode([echoed, await town.export("a"), await town.pool_transcript("p")])
    ((_, sent),), ((_, sent_elsewhere),) = private.seen, public.seen
    assert (sent["authorization"], sent["x-acme"]) == (f"Bearer {TOKEN}", "another-secret")
    assert not {"authorization", "x-acme"} & sent_elsewhere.keys()
    assert "2024-01-01" in echoed
    assert b"for-tests" not in kept
    assert b"another-secret" not in kept


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("https://api.test,bearer=pasted-secret", "Give its name"),
        ("https://api.test,bearer=pasted_secret", "Give its name"),
        ("https://api.test,pasted-secret", "none of"),
        ("https://api.test,rate=10/s", "no unit"),
        ("https://api.test,ttl=nan", "positive"),
        ("https://api.test,bearer=BROKEN", "cannot carry"),
        ("https://\N{SNOWMAN}.test", "not a host name"),
        ("http://api.test,bearer=API_TOKEN", "in the clear"),
    ],
)
async def test_a_wrong_origin_is_refused_without_being_quoted(options, cause, monkeypatch):
    monkeypatch.setenv("API_TOKEN", TOKEN)
    monkeypatch.setenv("BROKEN", "pasted\r\nsecret")
    with pytest.raises(InputError, match=cause) as caught:
        await open_http_fetcher([options]).__aenter__()
    assert "pasted" not in str(caught.value)


async def test_a_body_with_a_validator_is_asked_for_conditionally():
    version, long_ago = 1, formatdate(0, usegmt=True)

    def answer(target, headers):
        marks = {
            "/tagged": {"ETag": f'"{version}"'},
            "/dated": {"Last_Modified": long_ago, "Date": formatdate(usegmt=True)},
            "/just-changed": {"Last_Modified": long_ago, "Date": long_ago},
            "/private": {"ETag": '"1"', "Cache_Control": "no-store"},
        }[target]
        if headers.get("if-none-match") == f'"{version}"' or "if-modified-since" in headers:
            return reply(304, "", Content_Length=8)
        return reply(body=f'{{"n": {version}}}', **marks)

    async with api(answer) as served, open_http_fetcher([f"{served.url},ttl=60"]) as fetch:
        for target in ("/tagged", "/dated", "/just-changed", "/private") * 2:
            assert await fetch(served.url + target, False) == Expiring({"n": 1}, 60)
        conditional = [
            target for target, headers in served.seen if any(it.startswith("if-") for it in headers)
        ]
        assert conditional == ["/tagged", "/dated"]
        version = 2
        assert (await fetch(f"{served.url}/tagged", False)).value == {"n": 2}
        assert served.connections == 1


async def test_two_nodes_and_two_keys_share_one_rate():
    async with api() as served:
        origins = (f"{served.url},rate=20",)
        async with open_node(fetch_origins=origins) as first, open_node(fetch_origins=origins) as second:
            towns, began = [await first.tenant(), await second.tenant(owner="other")], time.monotonic()
            jobs = [
                [
                    RunTask(
                        "get", task_id=f"{n}", args=[f"{served.url}/{at}/{n}"], source=LOAD, timeout_s=1.5
                    )
                    for n in range(12)
                ]
                for at in range(2)
            ]
            done = await gather(
                run_pipeline(town, job, at_once=4) for town, job in zip(towns, jobs, strict=True)
            )
    assert [len(it.values) for it in done] == [12, 12]
    assert all(at - began >= number / 20 for number, at in enumerate(served.times))


async def test_an_origin_that_keeps_refusing_is_left_alone_and_no_task_pays_for_the_pause():
    opens_at = None

    def answer(_target, _headers):
        nonlocal opens_at
        opens_at = opens_at or time.monotonic() + 1
        return reply(429, Retry_After=1) if time.monotonic() < opens_at else reply()

    async with api(answer) as served, open_node(fetch_origins=(served.url,)) as node:
        town = await node.tenant()
        job = [
            RunTask("get", task_id=f"{n}", args=[f"{served.url}/{n}"], source=LOAD, timeout_s=1.8)
            for n in range(10)
        ]
        done = await run_pipeline(town, job, workers=1, backoff_s=0)
        failures = [it.failures for it in (await town.pool_status(done.pool_id)).tasks.values()]
    assert len(done.values) == 10
    assert sum(failures) == len(served.seen) - 10 <= 3


async def test_a_program_cannot_mistake_the_towns_own_pacing_for_a_failed_fetch():
    source = "fn get(uri):\n  try:\n    D load(uri).n\n  except:\n    D 0"
    async with api() as served, open_node(fetch_origins=(f"{served.url},rate=0.01",)) as node:
        town = await node.tenant()
        assert (await town.run("a", "get", [f"{served.url}/1"], source=source)).value == 1
        with refused("task_failed") as caught:
            await town.run("a", "get", [f"{served.url}/2"])
        assert caught.value.fields["throttled"]
        assert 50 < caught.value.fields["retry_after_s"] <= 100
        assert (await town.usage()).fetches == len(served.seen) == 1


async def test_a_failed_task_says_whether_and_when_to_try_again():
    later = formatdate(time.time() + 600, usegmt=True)
    answers = {
        "/404": reply(404),
        "/500": reply(500),
        "/429": reply(429, Retry_After=later),
        "/403": reply(403, Retry_After="soon"),
    }
    async with (
        api(lambda target, _: answers[target]) as served,
        open_node(fetch_origins=(served.url,)) as node,
    ):
        town, advice = await node.tenant(), {}
        for target in answers:
            with refused("task_failed") as caught:
                await town.run("a", "get", [served.url + target], source=LOAD)
            advice[target] = (
                caught.value.fields["retry"],
                round(caught.value.fields.get("retry_after_s", 0), -2),
            )
    assert advice == {"/404": (False, 0), "/500": (True, 0), "/429": (True, 600), "/403": (False, 0)}


HEAD = b"HTTP/1.1 200 OK\r\ncontent-type: application/json\r\n"
CHUNKED = HEAD + b"Transfer-Encoding: chunked\r\n\r\n1\r\n1\r\n1;x=y\r\n2\r\n"


@pytest.mark.parametrize("trickle", [False, True])
@pytest.mark.parametrize(
    "sent",
    [
        CHUNKED + b"0\r\nContent-Type: text/plain\r\n\r\n",
        HEAD + b"\r\n12" + HANG_UP,
        HEAD.replace(b"1.1", b"1.0") + b"Content-Length: 2\r\n\r\n12" + HANG_UP,
        b"HTTP/1.1 103 Early Hints\r\nContent-Type: text/plain\r\n\r\n" + reply(body="12"),
        reply(body="12") + HANG_UP,
    ],
)
async def test_each_way_of_ending_a_body_gives_the_same_value(sent, trickle):
    async with api(lambda *_: sent, trickle=trickle) as served, open_http_fetcher([served.url]) as fetch:
        assert [await fetch(served.url, False) for _ in range(3)] == [12] * 3


@pytest.mark.parametrize(
    ("sent", "kind", "cause"),
    [
        (CHUNKED + HANG_UP, TryLater, "whole HTTP response"),
        (reply(body="12")[:-1] + HANG_UP, TryLater, "whole HTTP response"),
        (HANG_UP, TryLater, "whole HTTP response"),
        (b"SSH-2.0\r\n", TryLater, "whole HTTP response"),
        (HEAD + b"X: " + b"x" * 200_000, TryLater, "whole HTTP response"),
        (reply(Content_Encoding="gzip"), FetchError, "compressed"),
        (reply(Content_Length=1 << 30), FetchError, "over the limit"),
        (HEAD + b"\r\n" + b"1" * (2 << 20), FetchError, "over the limit"),
    ],
    ids=range(8),
)
async def test_a_broken_or_endless_response_is_never_a_value(sent, kind, cause):
    async with api(lambda *_: sent) as served, open_http_fetcher([served.url]) as fetch:
        with pytest.raises(FetchError, match=cause) as caught:
            await fetch(served.url, False)
    assert type(caught.value) is kind


async def test_no_response_is_taken_for_another_requests():
    def answer(target, _headers):
        return {"/twice": reply(body="1") + reply(body="666"), "/slow": reply(body="666")[:-1]}.get(
            target, reply(body="2")
        )

    async with api(answer) as served, open_http_fetcher([served.url]) as fetch:
        assert [await fetch(served.url + it, False) for it in ("/twice", "/next")] == [1, 2]
        with trio.move_on_after(0.1):
            await fetch(f"{served.url}/slow", False)
        assert await fetch(f"{served.url}?q=a b&é=%20#part", False) == 2
    assert served.seen[-1][0] == "/?q=a%20b&%C3%A9=%20"


async def test_https_is_verified_and_its_connection_is_kept(tmp_path, monkeypatch):
    (tls := ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)).load_cert_chain(pem := certificate(tmp_path / "api.pem"))
    async with api(tls=tls) as served, open_http_fetcher([served.url]) as fetch:
        with pytest.raises(FetchError, match="not trusted"):
            await fetch(served.url, False)
        monkeypatch.setattr(http_getter, "_tls", lambda: ssl.create_default_context(cafile=pem))
        assert [await fetch(served.url, False) for _ in range(3)] == [{"n": 1}] * 3
        assert (served.connections, len(served.seen)) == (2, 3)
