"""Making one call for a command: to a daemon, or else in this process, straight on the store."""

from __future__ import annotations

import getpass
import os
import sys
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from contextlib import asynccontextmanager
from typing import TYPE_CHECKING, Any, NoReturn, TypeVar

import click

from town.base.errors import CheckFailed, InputError, TownError
from town.cli.options import json_option, stacked
from town.cli.output import print_json
from town.cli.serve_options import settings_of, store_option

if TYPE_CHECKING:
    from protocol.operations import Operation
    from protocol.refusals import Refused
    from town.agents.clients.tasks import TaskClient
    from town.server.mcp.tools import Perform

T = TypeVar("T")

_ONLY_HERE = ("model", "fetch_folder", "fetch_origin", "fetch_plugin", "fetch_ttl_s", "key_cap", "total_cap")
_BAD_INPUT = (401, 404, 413)

url_option = click.option(
    "--url", help="A daemon to call. Default: TOWN_URL, or else none: the store is used."
)
key_options = stacked(
    click.option("--key", envvar="TOWN_API_KEY", show_envvar=True, required=True, help="Your API key."),
    url_option,
    store_option,
    json_option,
)
admin_options = stacked(
    store_option,
    click.option("--url", help="Call this daemon, in place of opening the store."),
    click.option(
        "--key", envvar="TOWN_ADMIN_TOKEN", show_envvar=True, help="With --url: an admin's key or token."
    ),
    json_option,
)


def call(name: str, options: Mapping[str, Any], **fields: Any) -> Any:
    """The response. A refusal ends the command."""
    import json

    import msgspec
    import trio

    from protocol.envelopes import Call
    from protocol.operations import OPERATIONS, Access
    from protocol.refusals import Refused

    operation = OPERATIONS[name]
    as_admin = operation.access is not Access.KEY
    url = options["url"] if as_admin else daemon_url(options)

    async def perform(request: Any) -> object:
        async with reaching(url, options, runs_tasks=name == "run_task", as_admin=as_admin) as ask:
            return await ask(operation, request, (options["key"] or "").strip())

    # Spelled so that what a shell can pass but JSON cannot hold is refused as it is everywhere else.
    given = {
        field: value if isinstance(value, msgspec.Raw) else msgspec.Raw(json.dumps(value).encode())
        for field, value in fields.items()
        if value is not None
    }
    try:
        return trio.run(perform, operation.read(Call.carrying(0, name, msgspec.json.encode(given))))
    except Refused as refusal:
        _fail(refusal, as_json=options["as_json"])


def with_client(
    options: Mapping[str, Any], use: Callable[[TaskClient], Awaitable[T]], *, runs_tasks: bool = False
) -> T:
    """For a command that makes many calls. A refusal ends it."""
    import trio

    from protocol.refusals import Refused
    from town.agents.clients.connecting import connect_tasks
    from town.agents.clients.tasks import TaskClient

    url, key = daemon_url(options), _checked(options["key"].strip())

    async def perform() -> T:
        if url is not None:
            # A worker's calls are long, and a WebSocket's pings tell them from a town that has gone silent.
            async with connect_tasks(url, key, "ws" if runs_tasks else "http") as town:
                return await use(town)
        async with reaching(None, options, runs_tasks=runs_tasks) as ask:
            return await use(TaskClient(_WithKey(ask, key)))

    try:
        return trio.run(perform)
    except Refused as refusal:
        _fail(refusal, as_json=options["as_json"])


class _WithKey:
    def __init__(self, ask: Perform, key: str) -> None:
        self._ask, self._key = ask, key

    async def call(self, operation: Operation[Any, Any], request: Any) -> Any:
        return await self._ask(operation, request, self._key)


def _checked(key: str) -> str:
    if not (key.isascii() and key.isprintable()):
        raise InputError("the key holds a character that no key has. Copy it again.")
    return key


def daemon_url(options: Mapping[str, Any]) -> str | None:
    def typed(name: str) -> bool:
        source = click.get_current_context().get_parameter_source(name)
        return source is click.core.ParameterSource.COMMANDLINE

    if options["url"] and typed("store"):
        raise click.UsageError("Give --url or --store, not both.")
    url: str | None = options["url"] or (None if typed("store") else os.environ.get("TOWN_URL") or None)
    if url and any(map(typed, _ONLY_HERE)):
        raise click.UsageError(
            "A daemon has its own model, caps and fetchers. Give those flags to town serve."
        )
    return url


@asynccontextmanager
async def reaching(
    url: str | None, options: Mapping[str, Any], *, runs_tasks: bool, as_admin: bool = False
) -> AsyncIterator[Perform]:
    if url is not None:
        from town.agents.clients import Keys, connect
        from town.base.urls import normalise_url

        address = normalise_url(url)

        async def over_http(operation: Operation[Any, Any], request: Any, key: str) -> object:
            async with connect(address, Keys(bearer=_checked(key)), "http") as client:
                return await client.call(operation, request)

        yield over_http
        return

    from protocol.access import Principal
    from town.service.assembly import assemble
    from town.service.dispatcher import Caller

    # Whoever can open the store can do anything to it, so there is nothing more to prove.
    principal = Principal(f"cli:{_user()}", "admin") if as_admin else None
    async with assemble(settings_of(options), runs_tasks=runs_tasks) as services:

        async def here(operation: Operation[Any, Any], request: Any, key: str) -> object:
            return await services.dispatcher.call(Caller(bearer=key, principal=principal), operation, request)

        yield here


def _user() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):  # A container's user may have no name.
        return str(os.getuid())


def _fail(refusal: Refused, *, as_json: bool) -> NoReturn:
    status = refusal.kind.status
    bad_input = status in _BAD_INPUT or refusal.code.startswith("invalid_")
    error = TownError if status >= 500 else InputError if bad_input else CheckFailed
    if as_json and error is CheckFailed:
        print_json({"error": refusal.error()})
        sys.exit(error.exit_code)
    raise error(refusal.reason)
