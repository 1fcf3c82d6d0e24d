"""Finding the credentials in real traffic, and taking them out of what is kept of it."""

import re
from typing import Any
from urllib.parse import parse_qsl, unquote

from town.base.redaction import PLACEHOLDER, Redactor, is_secret, unmistakable
from town.base.text import REDACTED
from town.surround.wires.messages import Request, Response

# As in JSON, a form, a query or JSON inside a string.
_SETTING = re.compile(
    r"""(?<![\w-])([A-Za-z_][\w-]{1,60})\\*["']? ?[:=] ?\\*["']?(?=([^\s"'\\&,;<]{1,4096}))"""
)
_KEY = re.compile(r"(?<![\w-])(?:eyJ[\w-]+\.[\w-]+\.[\w-]+|[a-z]{2,6}[-_][\w-]{16,})", re.ASCII)
_SIGNED = re.compile(r"(^|[-_])(sig|signature|jwt|assertion|otp|cvc|cvv|code_verifier)$", re.I)
_CODES = ("authorization_code", "device_code")


class Scrubber:
    """Call it on a JSON value. A secret becomes what the agent's variables hold in a trial."""

    def __init__(self, redactor: Redactor, nonce: str = "") -> None:
        self._redactor, self._nonce = redactor, nonce

    def learn(self, request: Request, reply: Response) -> None:
        query = parse_qsl(request.query)
        certain = [*request.headers.items(), *query, *reply.headers.items(), ("", _url_of(request))]
        found = [(name, value) for name, value in certain if is_secret(name, value) or _SIGNED.search(name)]

        bodies = (request.body, *reply.chunks, reply.headers.get("location", "").encode())
        text = b"\n".join(bodies).decode(errors="replace")
        settings = _SETTING.findall(text)
        is_login = any(value.endswith(_CODES) for _, value in settings)
        for name, value in settings:
            if _holds_secret(name, value) or (is_login and name.endswith("code")):
                found += [(name, value), (name, unquote(value))]
        found += [("token", it) for it in _KEY.findall(text) if it.startswith("eyJ") or is_secret("", it)]
        for name, value in unmistakable(found):
            if not (self._nonce and self._nonce in value):
                self._redactor.add(name, value)

    def __call__(self, value: Any, name: str = "") -> Any:
        if isinstance(value, dict):
            return {self.text(key): self(item, key) for key, item in value.items()}
        if isinstance(value, list):
            return [self(item, name) for item in value]
        if not isinstance(value, str):
            return PLACEHOLDER if self._redactor(value) == REDACTED else value
        text = self.text(value)
        return PLACEHOLDER if "$nonce" not in text and _holds_secret(name, text) else text

    def text(self, text: str) -> str:
        text = self._redactor.text(text).replace(REDACTED, PLACEHOLDER)
        return text.replace(self._nonce, "$nonce") if self._nonce else text

    def bytes(self, data: bytes) -> bytes:
        return self._redactor.bytes(data)

    def address(self, request: Request) -> str:
        """Its host and path. A webhook's whole path is its secret."""
        is_hidden = is_secret("", url := _url_of(request)) or self.text(url).startswith(PLACEHOLDER)
        return request.host + (f"/{PLACEHOLDER}" if is_hidden else self.text(request.path))


def _url_of(request: Request) -> str:
    return f"{request.origin}{request.path}"


def _holds_secret(name: str, value: str) -> bool:
    """By its name. In a body, a field that is called just `key` most often names a record."""
    return name.lower() not in ("key", "keys") and bool(
        (value and _SIGNED.search(name)) or _is_named(name, value)
    )


def _is_named(name: str, value: str) -> bool:
    # Judged by a stand-in, since text that only has a secret inside it keeps its other words.
    return is_secret(name, "x" if len(value) > 8 else value) and value != PLACEHOLDER
