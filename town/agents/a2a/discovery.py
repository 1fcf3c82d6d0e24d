"""From the address that a user typed to the agent's card and endpoint, without leaving that origin."""

import re
from collections.abc import Awaitable, Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import TypeVar
from urllib.parse import SplitResult, urlsplit

from protocol.a2a.cards import CARD_PATHS, Interface, interfaces_of
from protocol.a2a.rpc import UNSPOKEN
from protocol.a2a.values import VERSION_HEADER, VERSIONS, Version
from protocol.canonical import fingerprint
from protocol.records import Json
from town.agents.a2a.client import Client, Connection, RpcFailure
from town.base.http import HttpFailure
from town.base.urls import normalise_url, same_origin

T = TypeVar("T")

_INTERFACES_MAX = 4
_USABLE_PATH = re.compile(r"/[^\x00-\x1f\x7f-\x9f]{0,2000}")
_NOTHING_HERE = tuple(f"http_status_{status}" for status in (301, 307, 308, 404, 405, 410))


@dataclass(frozen=True)
class Discovered:
    card: Json
    card_url: str = field(repr=False)
    clients: list[Client]
    """The ways to call the agent, the card's own first. Pass them to `first_answer`."""

    @property
    def digest(self) -> str:
        return fingerprint(self.card)


async def discover(connection: Connection, typed_url: str) -> Discovered:
    """Takes the agent's base address, its endpoint or its card's address. Raises `HttpFailure`."""
    given = urlsplit(normalise_url(typed_url))
    path = given.path.rstrip("/")
    typed_card = [path] if path.endswith(".json") else []
    base = path.rpartition("/")[0].removesuffix("/.well-known") if typed_card else path
    own_paths = list(dict.fromkeys([*typed_card, *(base + card_path for card_path in CARD_PATHS)]))
    for card_path in [*own_paths, *(CARD_PATHS if base else ())]:
        card_url = given._replace(path=card_path).geturl()
        card = await read_card(connection, card_url)
        if card is None:
            continue
        # A card at the root speaks for the typed path only if it names it: the host may have many agents.
        if card_path in own_paths or any(
            _split(it.url).path.rstrip("/") == base for it in interfaces_of(card)
        ):
            return Discovered(card, card_url, list(_clients(connection, given._replace(path=base), card)))
        break
    fix = f"Serve the card at {CARD_PATHS[0]}, or give the agent's base address."
    raise HttpFailure("card_missing", "no card at either well-known path", fix)


async def read_card(connection: Connection, url: str) -> Json | None:
    """None if nothing is there. The version header is always sent, since some cards vary by it."""
    async with connection.open(url, {VERSION_HEADER: "1.0", "Accept": "application/json"}) as stream:
        if stream.status in (404, 410):
            return None
        return (await stream.read()).require_success().json_object()


async def first_answer(clients: Sequence[Client], call: Callable[[Client], Awaitable[T]]) -> tuple[Client, T]:
    """Make a first call, and learn which client works.

    The next is tried only when the last one cannot have started any work: nothing is served at its
    address, or the endpoint does not speak its version.
    """
    failures: list[HttpFailure] = []
    vacant: set[str] = set()
    for client in clients:
        if client.url in vacant:
            continue
        try:
            return client, await call(client)
        except HttpFailure as failure:
            if not (isinstance(failure, RpcFailure) and failure.code in UNSPOKEN):
                if failure.category not in _NOTHING_HERE:
                    raise
                vacant.add(client.url)
            failures.append(failure)
    raise failures[0]


def _clients(connection: Connection, base: SplitResult, card: Json) -> Iterator[Client]:
    def dialect(interface: Interface) -> Version:
        # A card in the old shape is called the old way first, whatever version it claims.
        return interface.dialect if "supportedInterfaces" in card else "0.3"

    listed = sorted(reachable(interfaces_of(card), base.geturl()), key=lambda it: VERSIONS.index(dialect(it)))
    routes = {(_on_given_origin(base, it.url), dialect(it)): it.tenant for it in listed[:_INTERFACES_MAX]}
    versions = dict.fromkeys([*map(dialect, listed), *reversed(VERSIONS)])
    own = [base._replace(path=path).geturl() for path in (f"{base.path}/", base.path) if path]
    for url in [*(url for url, _ in routes), *own]:
        for version in versions:
            routes.setdefault((url, version), "")
    return (Client(connection, url, version, tenant) for (url, version), tenant in routes.items())


def reachable(interfaces: list[Interface], given_url: str) -> list[Interface]:
    """The JSON-RPC interfaces at the given origin or, if the card names none there, all of them."""
    listed = [it for it in interfaces if it.binding == "JSONRPC"]
    return [it for it in listed if same_origin(it.url, given_url)] or listed


def _on_given_origin(base: SplitResult, named_url: str) -> str:
    """The card's path at the user's origin. A proxy's prefix, which the agent may not know of, is kept."""
    named = _split(named_url)
    path = named.path if _USABLE_PATH.fullmatch(named.path) else "/"
    if not same_origin(named_url, base.geturl()) and not f"{path}/".startswith(f"{base.path}/"):
        path = base.path + path
    return base._replace(path=path, query=base.query or named.query).geturl()


def _split(url: str) -> SplitResult:
    try:
        return urlsplit(url)
    except ValueError:
        return urlsplit("")
