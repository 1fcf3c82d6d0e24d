"""Whether a card sends its readers to the address that works."""

from typing import NamedTuple
from urllib.parse import urlsplit

from town.base.text import excerpt
from town.base.urls import is_loopback, origin, same_origin
from town.evidence.evaluators.path.observations import Card

_ANY_INTERFACE = ("0.0.0.0", "::")


class Misdirection(NamedTuple):
    named: str
    cannot_work: bool
    """False for another origin, which Town does not dial and which may well serve the agent too."""


def misdirection(card: Card, working_url: str) -> Misdirection | None:
    named = [interface.url for interface in card.interfaces if interface.binding == "JSONRPC"]
    here = [url for url in named if same_origin(url, working_url)]
    if any(_path(url) == _path(working_url) for url in here):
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
    return urlsplit(url).path.rstrip("/")
