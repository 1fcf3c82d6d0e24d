"""Looking an agent up in a local index file: `{"agents": {NAME: {"url": ..., "card_digest": ...}}}`."""

from pathlib import Path
from typing import Annotated

from msgspec import Meta, Struct

from town.base.documents import load_document
from town.base.errors import InputError
from town.base.text import excerpt, nearest, unknown
from town.base.urls import normalise_url


class Entry(Struct, frozen=True):
    url: str
    card_digest: Annotated[str, Meta(min_length=1)] | None = None


def look_up(index: Path, agent_name: str) -> Entry:
    """Raises `InputError`. Only the wanted entry has to be well formed."""
    document = load_document(index)
    # Shapes are checked here, so that no message quotes a URL that may hold credentials.
    if not isinstance(names := document.value.get("agents"), dict):
        raise InputError(f'{index}: write it as {{"agents": {{"NAME": {{"url": "http://HOST:PORT"}}}}}}.')
    if agent_name not in names:
        raise document.error(("agents",), unknown("agent", agent_name, names))
    at = ("agents", agent_name)
    if not isinstance(names[agent_name], dict) or not isinstance(names[agent_name].get("url"), str):
        raise document.error(at, 'write it as {"url": "http://HOST:PORT"}.')
    # Other keys are the index's own, but a slip in this one would drop the pin.
    for key in names[agent_name].keys() - {"card_digest"}:
        if nearest(key, ["card_digest"], cutoff=0.85):
            raise document.error((*at, key), f'{excerpt(key)} pins nothing. Did you mean "card_digest"?')
    entry = document.convert(Entry, at)
    try:
        return Entry(normalise_url(entry.url), entry.card_digest)
    except InputError as error:
        raise document.error((*at, "url"), str(error)) from None
