"""Where the logs are kept."""

from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from pathlib import Path

from town.base.errors import InputError
from town.base.places import home
from town.coordinator.stores.base import Store, StoreError

__all__ = ["Store", "StoreError", "open_store"]


@asynccontextmanager
async def open_store(address: str | None) -> AsyncIterator[Store]:
    """Open the SQLite file at `address`, or the one under `TOWN_HOME`. Raises `InputError`."""
    from town.coordinator.stores.sqlite import open_sqlite

    if address and "://" in address:
        raise InputError("--store takes the path of a SQLite file.")
    path = Path(address) if address else home() / "town.db"
    async with AsyncExitStack() as stack:
        try:
            store = await stack.enter_async_context(open_sqlite(path))
        except StoreError as error:
            raise InputError(f"{path}: the store cannot be opened: {error}.") from None
        yield store
