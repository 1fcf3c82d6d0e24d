"""What authenticates Town to an agent, and keeping it out of whatever Town records."""

import base64
import os
import re
from collections.abc import Iterable, Mapping
from typing import Any
from urllib.parse import unquote, urlsplit

from protocol.canonical import canonical_bytes
from town.base.errors import InputError
from town.base.json_values import map_scalars
from town.base.urls import WITHHELD, bare_url, credentials_in, normalise_url

HEADERS_VARIABLE = "TOWN_A2A_HEADERS"

# Anything shorter occurs in honest answers by chance.
_SECRET_CHARACTERS_MIN = 6
_HEADER = re.compile(r"([\w!#$%&'*+.^`|~-]+)[ \t]*:[ \t]*([ -~]+)", re.ASCII)
_TOWNS_OWN = {
    "a2a-version",
    "accept",
    "accept-encoding",
    "content-length",
    "content-type",
    "transfer-encoding",
}


def auth_headers(typed: Iterable[str] = (), variable: str = HEADERS_VARIABLE) -> dict[str, str]:
    """The environment's headers, one a line, overridden by the typed ones. Raises `InputError`."""
    lines = [(variable, line) for line in os.environ.get(variable, "").splitlines()]
    headers = {}
    for source, line in [*(pair for pair in lines if pair[1].strip()), *(("--header", it) for it in typed)]:
        if not (found := _HEADER.fullmatch(line.strip())):
            raise InputError(f"{source}: write each header in ASCII, like 'Authorization: Bearer TOKEN'.")
        name = found[1].lower()
        if name in _TOWNS_OWN:
            raise InputError(f"{source}: Town sets {name} itself. Leave it out.")
        headers[name] = found[2]
    return headers


class Redactor:
    """Removes the credentials from JSON that the agent sent, in case it echoed them.

    A value that also occurs in `public` is no secret, and is left so that answers can still be judged.
    """

    def __init__(self, url: str, headers: Mapping[str, str], *, public: Any = None) -> None:
        parts = urlsplit(normalise_url(url))
        found = credentials_in(parts.geturl()) | set(headers.values())
        found |= {word for value in headers.values() for word in re.split("[ ;=]+", value)[1:]}
        if parts.username or parts.password:
            pair = f"{unquote(parts.username or '')}:{unquote(parts.password or '')}"
            found.add(base64.b64encode(pair.encode()).decode())
        known = canonical_bytes([public, bare_url(parts.geturl())]).decode()
        found = {text for text in found if len(text) >= _SECRET_CHARACTERS_MIN and text not in known}
        # An answer is often JSON inside text, where a secret appears escaped.
        found |= {canonical_bytes(text).decode()[1:-1] for text in found}
        self._secrets = sorted(found, key=len, reverse=True)

    def __call__(self, value: Any) -> Any:
        return map_scalars(value, self._scalar) if self._secrets else value

    def _scalar(self, value: Any) -> Any:
        if isinstance(value, str):
            for secret in self._secrets:
                value = value.replace(secret, WITHHELD)
        return value
