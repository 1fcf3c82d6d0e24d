"""Who is calling, whether their role allows it, and whether they are within their limits."""

import secrets
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field, replace
from typing import NoReturn

import trio

from actors import open_background
from protocol.access import KEY_PREFIX, Principal
from protocol.envelopes import Call, Reply
from protocol.operations import Access
from protocol.refusals import Refused
from town.coordinator.scopes import Scopes
from town.service.dispatcher import Caller, Handler
from town.service.keys import Keys
from town.tasks.accounts import calls as account
from town.tasks.accounts.machine import AccountMachine
from town.tasks.kept import Kept
from town.tasks.limits import TenantLimits

ReadToken = Callable[[str], Awaitable[Principal]]

_ROLES = {Access.AUDITOR_ROLE: ("auditor", "admin"), Access.ADMIN_ROLE: ("admin",)}
_OPERATOR = Principal("admin-token", "admin")
# The bucket is in the store. A node takes a few tokens more than it needs, so that most calls write nothing.
_SPARE_SHARE = 1 / 16
_GOODBYE_S = 1.0


@dataclass
class _Purse:
    """One identity's tokens on this node."""

    tokens: int = 0
    empty_until: float = float("-inf")
    in_flight: int = 0
    drawing: trio.Lock = field(default_factory=trio.Lock)


class TenantGuard:
    def __init__(
        self, scopes: Scopes, keys: Keys, limits: TenantLimits, admin_token: str, read_token: ReadToken | None
    ) -> None:
        self._scopes, self._keys, self._limits = scopes, keys, limits
        self._admin_token, self._read_token = admin_token, read_token
        self._spare = int(min(limits.rate, limits.burst) * _SPARE_SHARE)
        self._purses = Kept[str, _Purse](_Purse)

    async def forget_the_idle(self) -> NoReturn:
        await self._purses.forget_the_idle()

    async def admit(self, access: Access, handler: Handler, caller: Caller, calls: list[Call]) -> list[Reply]:
        principal = caller.principal or await self.identify(caller, access)
        if access in _ROLES and principal.role not in _ROLES[access]:
            needed = " or ".join(_ROLES[access])
            raise Refused("forbidden", f"This needs the role {needed}, and yours is {principal.role}.")
        with self._purses.using(principal.identity) as purse:
            if purse.tokens < len(calls):
                await self._refill(purse, principal.identity, len(calls))
            count = min(len(calls), purse.tokens, self._limits.calls_in_flight - purse.in_flight)
            refusals = self._refuse(purse, count, calls[count:]) if count < len(calls) else []
            if not count:
                return refusals
            purse.tokens -= count
            purse.in_flight += count
            try:
                return await handler(replace(caller, principal=principal), calls[:count]) + refusals
            finally:
                purse.in_flight -= count

    @asynccontextmanager
    async def connected(self, caller: Caller) -> AsyncIterator[trio.Event]:
        identity = (await self._keys.identify(caller.bearer)).identity
        lease = account.Connection(secrets.token_hex(8), self._limits.connections)

        async def renew() -> None:
            while True:
                await trio.sleep(account.CONNECTION_LEASE_S / 3)
                with suppress(Refused):
                    await self._scopes.call(AccountMachine, identity, account.CONNECT, lease)

        try:
            await self._scopes.call(AccountMachine, identity, account.CONNECT, lease)
            with self._keys.watching(identity) as revoked:
                async with open_background() as nursery:
                    nursery.start_soon(renew)
                    yield revoked
        finally:
            with trio.move_on_after(_GOODBYE_S, shield=True), suppress(Refused):
                await self._scopes.call(AccountMachine, identity, account.DISCONNECT, lease)

    async def identify(self, caller: Caller, access: Access) -> Principal:
        bearer = caller.bearer
        if access is Access.KEY:
            return await self._keys.identify(bearer)
        if caller.shows(self._admin_token) or Caller(admin_token=bearer).shows(self._admin_token):
            return _OPERATOR
        if bearer.startswith(KEY_PREFIX):
            return await self._keys.identify(bearer)
        if bearer and self._read_token is not None:
            return await self._read_token(bearer)
        if bearer or caller.admin_token:
            raise Refused("unauthorized", "The admin token is wrong.")
        raise Refused("unauthorized", "Send an admin's or auditor's key, or the admin token.")

    async def _refill(self, purse: _Purse, identity: str, wanted: int) -> None:
        """A flood that finds the bucket empty is refused from memory, and costs the store nothing."""
        async with purse.drawing:
            if purse.tokens < wanted and trio.current_time() >= purse.empty_until:
                draw = account.Draw(
                    wanted - purse.tokens + self._spare, self._limits.rate, self._limits.burst
                )
                drawn = await self._scopes.call(AccountMachine, identity, account.DRAW, draw)
                purse.tokens += drawn.tokens
                purse.empty_until = trio.current_time() + drawn.next_in_s

    def _refuse(self, purse: _Purse, admitted: int, calls: list[Call]) -> list[Reply]:
        limits = self._limits
        if purse.tokens > admitted:
            reason = f"This key already has {limits.calls_in_flight:,} calls in progress."
        else:
            reason = f"This key may make {limits.rate:,g} calls a second, in bursts of {limits.burst:,}."
        wait_s = round(max(purse.empty_until - trio.current_time(), 0.01), 3)
        error = Refused("rate_limited", reason, retry_after_s=wait_s).error()
        return [Reply(call.id, error=error) for call in calls]
