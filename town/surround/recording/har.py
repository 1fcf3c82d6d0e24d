"""The exchanges in a HAR file, as browsers and proxies export them."""

import base64
import re
from collections.abc import Iterator
from urllib.parse import urlencode, urlsplit

from msgspec import Struct

from town.surround.recording.transcribe import Exchange
from town.surround.wires.messages import Request, Response


class _Pair(Struct):
    name: str
    value: str = ""


class _Body(Struct, rename="camel"):
    mime_type: str | None = None
    text: str | None = None
    encoding: str | None = None
    params: list[_Pair] = []

    @property
    def data(self) -> bytes:
        text = self.text or urlencode([(it.name, it.value) for it in self.params])
        return base64.b64decode(text) if self.encoding == "base64" else text.encode()


class _Request(Struct, rename="camel"):
    method: str
    url: str
    headers: list[_Pair] = []
    cookies: list[_Pair] = []
    post_data: _Body | None = None


class _Response(Struct):
    status: int
    headers: list[_Pair] = []
    cookies: list[_Pair] = []
    content: _Body | None = None


class _Entry(Struct, rename="camel"):
    request: _Request
    response: _Response
    started_date_time: str = ""


class _Log(Struct):
    entries: list[_Entry]


class Har(Struct):
    log: _Log

    def exchanges(self) -> Iterator[Exchange]:
        """Raises `ValueError` for an address or base64 that is none."""
        for entry in sorted(self.log.entries, key=lambda it: it.started_date_time):
            asked, answered, url = entry.request, entry.response, urlsplit(entry.request.url)
            # A request that was blocked has status 0, and one that the cache answered has no body.
            if url.scheme not in ("http", "https") or answered.status < 200 or answered.status == 304:
                continue
            host = re.sub(r":(80|443)$", "", url.netloc.rpartition("@")[2].lower())
            sent, content = asked.post_data or _Body(), answered.content or _Body()
            head = asked.method.upper(), host, url.path or "/", url.query, _headers(asked, sent)
            yield Exchange(
                Request(*head, sent.data, secure=url.scheme == "https"),
                Response(answered.status, _headers(answered, content), [content.data]),
            )


def _headers(message: _Request | _Response, body: _Body) -> dict[str, str]:
    headers = {"content-type": body.mime_type or ""} | {it.name.lower(): it.value for it in message.headers}
    return headers | {f"{number}-cookie": it.value for number, it in enumerate(message.cookies)}
