"""Whose each identity is. A key's owner never changes, and any other identity is its own owner."""

from protocol.operations import Nothing, admin
from town.coordinator.keyring import KEYRING, KeyringMachine
from town.coordinator.scopes import Scopes

_KEY = "key:"


class Owners:
    def __init__(self, scopes: Scopes) -> None:
        self._scopes = scopes
        self._known: dict[str, str] = {}

    async def of(self, identity: str) -> str:
        if identity.startswith(_KEY) and identity not in self._known:
            await self.of_every_key()
        return self._known.get(identity, identity)

    async def of_every_key(self) -> dict[str, str]:
        """By identity, revoked keys included."""
        listed = await self._scopes.call(KeyringMachine, KEYRING, admin.LIST_KEYS, Nothing())
        self._known |= {f"{_KEY}{key.key_id}": key.owner for key in listed.keys}
        return self._known.copy()

    async def kin_of(self, identity: str) -> list[str]:
        """Every identity of the same owner."""
        owners = {identity: identity} | await self.of_every_key()
        return [other for other, owner in owners.items() if owner == owners[identity]]
