"""Whether a card sends its readers to the address that works."""

from typing import NamedTuple
from urllib.parse import urlsplit

import msgspec

from town.base.text import excerpt
from town.base.urls import is_loopback, origin, same_origin
from town.path.checks.observations import Seen, Trace

_ANY_INTERFACE = ("0.0.0.0", "::")


class Misdirection(NamedTuple):
    named: str
    cannot_work: bool
    """False for another origin, which Town does not dial and which may well serve the agent too."""


def misdirection(trace: Trace, working_url: str) -> Misdirection | None:
    named = [interface.url for interface in trace.card().interfaces if interface.binding == "JSONRPC"]
    here = [url for url in named if same_origin(url, working_url)]
    refusals = [msgspec.convert(event.detail, Seen) for event in trace.kinds["route_refused"]]
    # A final slash matters only to a server that has shown that it does.
    vacant = {
        _path(it.url)
        for it in refusals
        if it.url != working_url and it.failure and it.failure.rpc_code is None
    }
    if any(
        _path(url).rstrip("/") == _path(working_url).rstrip("/") and _path(url) not in vacant for url in here
    ):
        return None
    if not named:
        return Misdirection("no JSON-RPC address", cannot_work=True)
    theirs, ours = origin(named[0]), origin(working_url)
    undiallable = (
        theirs is None
        or theirs[1] in _ANY_INTERFACE
        or (ours is not None and is_loopback(theirs[1]) and not is_loopback(ours[1]))
    )
    return Misdirection(excerpt((here or named)[0]), cannot_work=bool(here) or undiallable)


def _path(url: str) -> str:
    return urlsplit(url).path or "/"
