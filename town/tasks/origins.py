"""The origins that `load` may reach, as the operator describes them."""

import math
import os
import re
from dataclasses import dataclass, field

from town.base.errors import InputError
from town.base.text import excerpt
from town.base.urls import is_loopback, normalise_url, origin, withhold_credentials

_VARIABLE = re.compile(r"[A-Za-z_]\w*", re.ASCII)
_HEADER = re.compile(r"([\w-]+):(\w+)", re.ASCII)
_PLAIN_HEADER = re.compile(r"^accept(-language)?$|^user-agent$|version$")
_OPTIONS = "bearer=VARIABLE, header=NAME:VARIABLE, rate=PER_SECOND and ttl=SECONDS"


@dataclass
class Origin:
    address: tuple[str, str, int]
    headers: dict[str, str] = field(default_factory=dict, repr=False)
    rate: float | None = None
    """Requests a second."""
    ttl_s: float | None = None

    @property
    def credentials(self) -> dict[str, str]:
        """Every header but those that plainly hold none. Their values may well occur in honest data."""
        return {name: value for name, value in self.headers.items() if not _PLAIN_HEADER.search(name)}

    def __str__(self) -> str:
        return "{}://{}:{}".format(*self.address)


def read_origin(typed: str) -> Origin:
    """From `URL[,OPTION=VALUE]...`. Raises `InputError`, which never quotes an option: it may be a secret."""
    url, *options = (part.strip() for part in typed.split(","))
    url = normalise_url(url)
    if url.rstrip("/").count("/") > 2 or "@" in url or "?" in url or not (address := origin(url)):
        problem = "is more than an origin. Give only the scheme, host and port: every path there is allowed."
        raise InputError(f"{excerpt(withhold_credentials(url))} {problem}")
    found = Origin(address)
    for option in filter(None, options):
        name, _, value = (part.strip() for part in option.partition("="))
        match name.lower():
            case "bearer":
                found.headers["authorization"] = f"Bearer {_secret(found, 'bearer', value)}"
            case "header" if header := _HEADER.fullmatch(value.replace(" ", "")):
                found.headers[header[1].lower()] = _secret(found, f"header {header[1]}", header[2])
            case "rate":
                found.rate = _positive(found, "rate", value)
            case "ttl":
                found.ttl_s = _positive(found, "ttl", value)
            case _:
                raise InputError(f"{found} has an option that is none of {_OPTIONS}.")
    if found.credentials and address[0] != "https" and not is_loopback(address[1]):
        raise InputError(f"{found} would be sent its credentials in the clear. Give its https:// address.")
    return found


def _secret(of: Origin, what: str, variable: str) -> str:
    value = os.environ.get(variable, "").strip() if _VARIABLE.fullmatch(variable) else ""
    if not value:
        raise InputError(
            f"the {what} of {of} must name a variable that is set. Give its name, not its value."
        )
    if not (value.isascii() and value.isprintable()):
        raise InputError(f"{variable} holds a character that an HTTP header cannot carry.")
    return value


def _positive(of: Origin, what: str, text: str) -> float:
    try:
        number = float(text)
    except ValueError:
        number = math.nan
    if not 1e-6 < number < 1e9:
        raise InputError(f"the {what} of {of} must be a positive number, with no unit.")
    return number
