"""Where the logs are kept."""

from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager

from town.base.errors import InputError
from town.coordinator.stores.address import Address, parse_address
from town.coordinator.stores.base import Damaged, Driver, StoreError, Trimmed, is_last_page
from town.coordinator.stores.store import Store, run_store

__all__ = ["UNFINISHED_COPY", "Damaged", "Store", "StoreError", "Trimmed", "is_last_page", "open_store"]

UNFINISHED_COPY = "store/unfinished-copy"
"""A scope that exists only while a store is being filled from another."""


@asynccontextmanager
async def open_store(
    address: str | None, *, create: bool = True, to_fill: bool = False
) -> AsyncIterator[Store]:
    """Open a SQLite file, a server's URL, or with None the file under `TOWN_HOME`. Raises `InputError`."""
    parsed = parse_address(address)
    async with AsyncExitStack() as stack:
        try:
            store = await stack.enter_async_context(run_store(parsed, _driver_for(parsed), create=create))
            if not to_fill and await store.heads([UNFINISHED_COPY]):
                raise StoreError("a copy into it did not finish. Run that `town store` command again")
        except StoreError as error:
            raise InputError(f"{parsed.shown}: the store cannot be opened: {error}.") from None
        yield store


def _driver_for(address: Address) -> Driver:
    try:
        if address.kind == "postgres":
            from town.coordinator.stores.postgres import PostgresDriver

            return PostgresDriver(address)
        if address.kind == "redis":
            from town.coordinator.stores.redis import RedisDriver

            return RedisDriver(address)
    except ModuleNotFoundError:
        raise StoreError(f"its driver is missing. Run: pip install 'agent-town[{address.kind}]'") from None
    except (TypeError, ValueError):
        raise StoreError("an option in its URL is wrong") from None
    from town.coordinator.stores.sqlite import SqliteDriver

    return SqliteDriver(address)
