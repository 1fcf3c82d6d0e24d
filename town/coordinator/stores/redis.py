"""The logs as Redis streams whose ids are the entries' numbers, with wake-ups by PUBLISH."""

from typing import Any

import redis.asyncio
from redis.asyncio.retry import Retry
from redis.backoff import NoBackoff

from town.coordinator.stores.address import Address
from town.coordinator.stores.base import (
    BYTES_A_READ,
    FORMAT_VERSION,
    PROBE,
    Driver,
    Listener,
    Place,
    Row,
    check_format,
    may_lose_writes,
)

_CONNECTIONS_MAX = 16
_DURABLE = {"appendonly": "yes", "appendfsync": "always", "no-appendfsync-on-rewrite": "no"}
# KEYS are the heads, then each row's stream. ARGV is the channel, then each row's scope, number and entry.
_APPEND = """
local written = {}
for row = 1, #KEYS - 1 do
    local scope, seq, entry = unpack(ARGV, 3 * row - 1, 3 * row + 1)
    if tonumber(seq) == 1 + (redis.call('HGET', KEYS[1], scope) or 0) then
        redis.call('XADD', KEYS[row + 1], seq .. '-0', 'entry', entry)
        redis.call('HSET', KEYS[1], scope, seq)
        redis.pcall('PUBLISH', ARGV[1], seq .. ' ' .. scope)
        table.insert(written, row - 1)
    end
end
return written
"""
_READ = f"""
local page, size, id = {{}}, 0, ARGV[1]
while #page < tonumber(ARGV[2]) and size < {BYTES_A_READ} do
    local found = redis.call('XRANGE', KEYS[1], '(' .. id, '+', 'COUNT', 1)[1]
    if not found then break end
    id, size = found[1], size + #found[2][2]
    table.insert(page, {{id, found[2][2]}})
end
return page
"""
_SAVE_SNAPSHOT = """
local seq, head = tonumber(ARGV[2]), tonumber(redis.call('HGET', KEYS[1], ARGV[1]) or 0)
if seq <= head and seq >= tonumber(redis.call('HGET', KEYS[2], 'seq') or 0) then
    redis.call('HSET', KEYS[2], 'seq', ARGV[2], 'snapshot', ARGV[3])
end
"""


class RedisDriver(Driver):
    def __init__(self, address: Address) -> None:
        self._address = address
        self._pool = redis.asyncio.BlockingConnectionPool.from_url(
            address.target,
            password=address.password,
            protocol=2,
            max_connections=_CONNECTIONS_MAX,
            retry=Retry(NoBackoff(), 0),
            socket_connect_timeout=address.timeout_s,
            socket_timeout=None,
        )
        self._client: Any = redis.asyncio.Redis(connection_pool=self._pool)
        self._heads = self._key("heads")
        # Channels are shared by all of a server's databases.
        self._channel = self._key(f"appends:{self._pool.connection_kwargs.get('db', 0)}")

    async def open(self, *, create: bool) -> None:
        version = await self._client.get(self._key("format"))
        known = version is not None and version.isdigit()
        check_format(int(version) if known else None, occupied=version is not None, create=create)
        if not self._address.allow_data_loss:
            await self._require_durability()
        if create and int(version or 0) < FORMAT_VERSION:
            await self._client.set(self._key("format"), FORMAT_VERSION)

    async def _require_durability(self) -> None:
        try:
            config = await self._client.config_get("*")
        except redis.ResponseError:
            raise may_lose_writes("Redis does not let Town read its settings with CONFIG GET") from None
        needed = [f"`{name} {value}`" for name, value in _DURABLE.items() if config.get(name) != value]
        if config.get("maxmemory-policy", "").startswith("allkeys"):
            needed.append("`maxmemory-policy noeviction`")
        if needed:
            raise may_lose_writes(f"Redis needs {' and '.join(needed)}")

    async def close(self) -> None:
        await self.hang_up()

    async def hang_up(self) -> None:
        await self._pool.disconnect()

    async def is_replica(self) -> bool:
        # ROLE is often forbidden. A replica refuses even a write that would change nothing.
        try:
            await self._client.delete(self._key("nothing"))
        except redis.ResponseError as error:
            return isinstance(error, redis.ReadOnlyError)
        return False

    async def time(self) -> float:
        seconds, microseconds = await self._client.time()
        return float(seconds + microseconds / 1e6)

    async def follow(self, listener: Listener) -> None:
        async with self._client.pubsub() as subscription:
            await subscription.subscribe(self._channel)
            async for message in subscription.listen():
                if message["type"] == "subscribe":
                    await listener.look_again()
                    continue
                seq, _, scope = message["data"].decode(errors="replace").partition(" ")
                if seq.isdecimal():
                    listener.heard(scope, int(seq))
        raise ConnectionResetError

    async def append(self, rows: list[Row]) -> set[Place]:
        keys = [self._heads, *(self._log(scope) for scope, _, _ in rows)]
        values = [value for row in rows for value in row]
        written = await self._client.eval(_APPEND, len(keys), *keys, self._channel, *values)
        return {rows[index][:2] for index in written}

    async def extend(self, scope: str, entries: list[tuple[int, bytes]]) -> None:
        transaction = self._client.pipeline()
        for seq, entry in entries:
            transaction.xadd(self._log(scope), {"entry": entry}, f"{seq}-0")
        await transaction.hset(self._heads, scope, entries[-1][0]).execute()

    async def read(self, scope: str, after: int, count: int) -> list[tuple[int, bytes]]:
        found = await self._client.eval(_READ, 1, self._log(scope), f"{after}-0", count)
        return [(int(key.removesuffix(b"-0")), entry) for key, entry in found]

    async def heads(self, scopes: list[str] | None) -> dict[str, int]:
        if scopes is None:
            return {key.decode(): int(seq) for key, seq in (await self._client.hgetall(self._heads)).items()}
        found = await self._client.hmget(self._heads, scopes) if scopes else []
        return {scope: int(seq) for scope, seq in zip(scopes, found, strict=True) if seq}

    async def load_snapshot(self, scope: str) -> tuple[int, bytes] | None:
        seq, snapshot = await self._client.hmget(self._snapshot(scope), ["seq", "snapshot"])
        return None if seq is None else (int(seq), snapshot)

    async def save_snapshot(self, scope: str, seq: int, snapshot: bytes) -> None:
        await self._client.eval(_SAVE_SNAPSHOT, 2, self._heads, self._snapshot(scope), scope, seq, snapshot)

    async def trim(self, scope: str, before: int) -> None:
        await self._client.xtrim(self._log(scope), minid=before, approximate=False)

    async def delete(self, scope: str) -> None:
        transaction = self._client.pipeline().unlink(self._log(scope), self._snapshot(scope))
        await transaction.hdel(self._heads, scope).execute()

    async def probe(self, size: int) -> None:
        await self._client.hset(self._snapshot(PROBE), mapping={"seq": 0, "snapshot": bytes(size)})

    def _key(self, name: str) -> str:
        return f"{self._address.namespace}:{name}"

    def _log(self, scope: str) -> str:
        return self._key(f"log:{scope}")

    def _snapshot(self, scope: str) -> str:
        return self._key(f"snapshot:{scope}")
