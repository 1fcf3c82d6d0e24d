"""What `load` may reach. Callers choose the uri, so the operator chooses everything else."""

from __future__ import annotations

from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import trio

from town.base import http
from town.base.errors import InputError
from town.base.json_values import JsonError, parse_json
from town.tasks.sandbox.run import Fetch, FetchError

if TYPE_CHECKING:
    from town.tasks.pacing import Pace

FILE_BYTES_MAX = 10_000_000

SAMPLES: dict[str, dict[str, Any]] = {
    "Acme Corp": {"name": "Acme Corp", "revenue": 1080, "costs": 700, "conf": 8, "sample": True},
    "Bolt Ltd": {"name": "Bolt Ltd", "revenue": 540, "costs": 450, "conf": 3, "sample": True},
    "Core Inc": {"name": "Core Inc", "revenue": 2430, "costs": 1500, "conf": 6, "sample": True},
    "Dune Co": {"name": "Dune Co", "revenue": 810, "costs": 900, "conf": 7, "sample": True},
    "Echo LLC": {"name": "Echo LLC", "revenue": 1620, "costs": 1100, "conf": 9, "sample": True},
}
"""Made-up companies for a first try. Each says so, and the label is signed with the rest."""


class UnknownUri(FetchError):
    """This fetcher has nothing by that name, and the next one may be asked."""


class TryLater(FetchError):
    """The source is down or busy, so a pool tries the task again. A plugin may raise it too.

    `retry_after_s` may be the text of a `Retry-After` header. One that cannot be read is left out.
    """

    def __init__(
        self, reason: str, retry_after_s: float | str | None = None, *, was_sent: bool = True
    ) -> None:
        super().__init__(reason)
        self.retry_after_s = http.retry_after_s({"Retry-After": str(retry_after_s)})
        self.was_sent = was_sent


class Expiring(NamedTuple):
    """A fetched value with its own time to live. A plugin may return one."""

    value: Any
    ttl_s: float


async def fetch_sample(uri: str, fresh: bool = False) -> Any:
    if uri not in SAMPLES:
        raise UnknownUri(f"no fetcher is turned on, and the samples are only {', '.join(SAMPLES)}")
    return SAMPLES[uri]


def table_fetcher(table: Mapping[str, Any]) -> Fetch:
    async def fetch(uri: str, fresh: bool) -> Any:
        if uri not in table:
            raise UnknownUri("it is not among the given facts")
        return table[uri]

    return fetch


def folder_fetcher(folder: Path) -> Fetch:
    """A uri is a path inside `folder`, where `.json` may be left off. Any other file is read as text."""
    if not folder.is_dir():
        raise InputError(f"{folder} is not a folder, so facts cannot be fetched from it.")
    root = folder.resolve()

    async def fetch(uri: str, fresh: bool) -> Any:
        return await trio.to_thread.run_sync(_read_file, root, uri, abandon_on_cancel=True)

    return fetch


@asynccontextmanager
async def open_fetcher(
    *,
    table: Mapping[str, Any] | None = None,
    folder: Path | None = None,
    origins: Sequence[str] = (),
    plugin: str | None = None,
) -> AsyncIterator[Fetch]:
    """`open_fetchers` for a run that keeps nothing, so that values come bare. Raises `InputError`."""

    async def bare(uri: str, fresh: bool) -> Any:
        found = await fetch(uri, fresh)
        return found.value if isinstance(found, Expiring) else found

    async with open_fetchers(table=table, folder=folder, origins=origins, plugin=plugin) as fetch:
        yield bare


@asynccontextmanager
async def open_fetchers(
    *,
    table: Mapping[str, Any] | None = None,
    folder: Path | None = None,
    origins: Sequence[str] = (),
    plugin: str | None = None,
    ttl_s: float | None = None,
    pace: Pace | None = None,
) -> AsyncIterator[Fetch]:
    """Those that are given, asked in this order. With none, only the samples answer. Raises `InputError`.

    A value may come as `Expiring`. `ttl_s` is for those whose fetcher names no time to live.
    """
    fetchers = [table_fetcher(table)] if table is not None else []

    async def fetch(uri: str, fresh: bool) -> Any:
        reasons = []
        for fetcher in fetchers or [fetch_sample]:
            try:
                found = await fetcher(uri, fresh)
            except UnknownUri as error:
                reasons.append(str(error))
            else:
                return found if ttl_s is None or isinstance(found, Expiring) else Expiring(found, ttl_s)
        raise UnknownUri("; ".join(reasons))

    async with AsyncExitStack() as stack:
        if folder is not None:
            fetchers.append(folder_fetcher(folder))
        if origins:
            from town.tasks.http_fetcher import open_http_fetcher

            fetchers.append(await stack.enter_async_context(open_http_fetcher(origins, pace)))
        if plugin is not None:
            from town.tasks.sandbox.plugins import open_plugin_fetcher

            fetchers.append(await stack.enter_async_context(open_plugin_fetcher(plugin)))
        yield fetch


def _read_file(root: Path, uri: str) -> Any:
    for name in (uri, f"{uri}.json"):
        try:
            path = (root / name).resolve()
            hidden = any(part.startswith(".") for part in path.relative_to(root).parts)
            if hidden or Path(name).is_absolute() or ".." in Path(name).parts or not path.is_file():
                continue
            with path.open("rb") as file:
                data = file.read(FILE_BYTES_MAX + 1)
        except (OSError, ValueError, RuntimeError):
            continue
        if len(data) > FILE_BYTES_MAX:
            raise FetchError(f"it is over the limit of {FILE_BYTES_MAX:,} bytes")
        return decoded(data, is_json=name.lower().endswith(".json"))
    raise UnknownUri("the folder has no such file")


def decoded(data: bytes, *, is_json: bool) -> Any:
    try:
        return parse_json(data) if is_json else data.decode("utf-8-sig")
    except JsonError as error:
        raise FetchError(f"its JSON {error}") from None
    except UnicodeError:
        raise FetchError("it is not text in UTF-8") from None
