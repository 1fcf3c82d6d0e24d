"""What authenticates Town to an agent."""

import os
import re
from collections.abc import Iterable

from town.base.errors import InputError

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
