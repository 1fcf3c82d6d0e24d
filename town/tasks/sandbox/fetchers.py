"""What `load` may reach. Callers choose the uri, so the operator chooses everything else."""

from __future__ import annotations

from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from pathlib import Path
from typing import Any

import trio

from town.base import http
from town.base.errors import InputError
from town.base.json_values import JsonError, parse_json
from town.base.text import excerpt
from town.base.urls import normalise_url, origin, withhold_credentials
from town.tasks.sandbox.run import Fetch, FetchError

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
async def open_http_fetcher(origins: Sequence[str]) -> AsyncIterator[Fetch]:
    """GET, from these origins only. A redirect is a failure, since it could lead anywhere."""
    allowed = set(map(_whole_origin, origins))

    async def fetch(uri: str, fresh: bool) -> Any:
        # Parsers disagree about where the host ends when any of these stands near it.
        authority = "/".join(uri.split("/")[:3])
        if origin(uri) not in allowed or any(mark in authority for mark in "@\\") or not uri.isprintable():
            raise UnknownUri("it is not at an origin that may be fetched")
        headers = {"Accept": "application/json, text/*;q=0.5"} | (
            {"Cache-Control": "no-cache"} if fresh else {}
        )
        try:
            reply = await http.exchange(client, "GET", uri, headers=headers, timeout_s=float("inf"))
            reply.require_success()
        except http.HttpFailure as failure:
            raise FetchError(f"Town saw {failure}") from None
        media_type = reply.headers.get("Content-Type", "").partition(";")[0].strip().lower()
        return _decoded(reply.body, is_json=media_type.endswith("json"))

    async with http.new_client() as client:
        yield fetch


@asynccontextmanager
async def open_fetcher(
    *,
    table: Mapping[str, Any] | None = None,
    folder: Path | None = None,
    origins: Sequence[str] = (),
    plugin: str | None = None,
) -> AsyncIterator[Fetch]:
    """Those that are given, asked in this order. With none, only the samples answer. Raises `InputError`."""
    fetchers = [table_fetcher(table)] if table is not None else []

    async def fetch(uri: str, fresh: bool) -> Any:
        reasons = []
        for fetcher in fetchers:
            try:
                return await fetcher(uri, fresh)
            except UnknownUri as error:
                reasons.append(str(error))
        raise UnknownUri("; ".join(reasons))

    async with AsyncExitStack() as stack:
        if folder is not None:
            fetchers.append(folder_fetcher(folder))
        if origins:
            fetchers.append(await stack.enter_async_context(open_http_fetcher(origins)))
        if plugin is not None:
            from town.tasks.sandbox.plugins import open_plugin_fetcher

            fetchers.append(await stack.enter_async_context(open_plugin_fetcher(plugin)))
        yield fetch if fetchers else fetch_sample


def _whole_origin(typed: str) -> tuple[str, str, int] | None:
    url = normalise_url(typed)
    if url.rstrip("/").count("/") > 2 or "@" in url or "?" in url:
        problem = "is more than an origin. Give only the scheme, host and port: every path there is allowed."
        raise InputError(f"{excerpt(withhold_credentials(url))} {problem}")
    return origin(url)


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
        return _decoded(data, is_json=name.lower().endswith(".json"))
    raise UnknownUri("the folder has no such file")


def _decoded(data: bytes, *, is_json: bool) -> Any:
    try:
        return parse_json(data) if is_json else data.decode("utf-8-sig")
    except JsonError as error:
        raise FetchError(f"its JSON {error}") from None
    except UnicodeError:
        raise FetchError("it is not text in UTF-8") from None
