"""What authenticates Town to an agent, and keeping it out of whatever Town records."""

import base64
import os
import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import Any
from urllib.parse import unquote, urlsplit

from town.base.errors import InputError
from town.base.urls import bare_url, named_credentials_in, normalise_url
from town.base.withholding import Withholder

HEADERS_VARIABLE = "TOWN_A2A_HEADERS"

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


class Redactor(Withholder):
    """Removes the credentials that Town sends to one address from the JSON that comes back."""

    def __init__(self, url: str, headers: Mapping[str, str], *, public: Any = None) -> None:
        parts = urlsplit(normalise_url(url))
        named = named_credentials_in(parts.geturl()) | set(headers.items())
        named |= {(name, word) for name, value in headers.items() for word in re.split("[ ;=]+", value)[1:]}
        if parts.username or parts.password:
            pair = f"{unquote(parts.username or '')}:{unquote(parts.password or '')}"
            named.add(("authorization", base64.b64encode(pair.encode()).decode()))
        for value in headers.values():
            if value.lower().startswith("basic "):
                with suppress(ValueError):
                    named.add(("password", base64.b64decode(value[6:]).decode().partition(":")[2]))
        super().__init__(named, public=[public, bare_url(parts.geturl())])
