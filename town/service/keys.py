"""API keys: making them, knowing them, and being sure that every node has heard of a revocation."""

import secrets
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import NoReturn

import msgspec
import trio

from protocol import access as a
from protocol.envelopes import Call, Reply
from protocol.operations import admin
from protocol.refusals import Refused
from town.coordinator import keyring
from town.coordinator.keyring import KEYRING, KeyringMachine
from town.coordinator.log import Replica
from town.coordinator.runs.admission import hash_secret
from town.coordinator.scopes import Scopes
from town.coordinator.stores import Damaged
from town.service.dispatcher import Caller, Handlers, one_by_one

TRUST_S = 0.25
"""A node acts on a list of revocations for at most this long. Revoking waits it out before it answers."""

_PREFIX_CHARACTERS = len(a.KEY_PREFIX) + 8


def name_of(text: str) -> str:
    """A key's id if this is a whole key, which must not travel in a path. Anything else stays as it is."""
    whole = text.startswith(a.KEY_PREFIX) and len(text) > _PREFIX_CHARACTERS
    return hash_secret(text)[: keyring.KEY_ID_DIGITS] if whole else text


class Keys:
    def __init__(self, scopes: Scopes) -> None:
        self._scopes = scopes
        self._known: dict[str, a.Principal] = {}
        """By hash."""
        self._revoked: set[str] = set()
        self._read_at = -TRUST_S + trio.current_time()
        self._watchers: dict[str, set[trio.Event]] = {}

    def handlers(self) -> Handlers:
        return {
            admin.ISSUE_KEY: one_by_one(admin.ISSUE_KEY, self._issue),
            admin.REVOKE_KEY: one_by_one(admin.REVOKE_KEY, self._revoke),
            admin.VERIFY_AUDIT: one_by_one(admin.VERIFY_AUDIT, self._verify_audit),
            admin.LIST_KEYS: self._forward,
            admin.AUDIT: self._forward,
        }

    async def identify(self, key: str) -> a.Principal:
        """Raises `Refused`."""
        if not key:
            raise Refused("unauthorized", "Send an API key, as in Authorization: Bearer atp_...")
        key_hash = hash_secret(key)
        principal = self._known.get(key_hash)
        if principal is None and key.startswith(a.KEY_PREFIX):
            request = keyring.KeyHash(key_hash)
            if found := await self._scopes.call(KeyringMachine, KEYRING, keyring.FIND_KEY, request):
                principal = self._known[key_hash] = a.Principal(_identity(found.key_id), found.role)
        if principal is None:
            raise Refused("unauthorized", "The API key is not known here.")
        if trio.current_time() >= self._read_at + TRUST_S:
            await self._read_revocations()
        if principal.identity in self._revoked:
            raise Refused("unauthorized", "The API key has been revoked.")
        return principal

    @contextmanager
    def watching(self, identity: str) -> Iterator[trio.Event]:
        """The event is set when the key is revoked, by any node."""
        watchers = self._watchers.setdefault(identity, set())
        watchers.add(revoked := trio.Event())
        if identity in self._revoked:
            revoked.set()
        try:
            yield revoked
        finally:
            watchers.remove(revoked)
            if not watchers:
                del self._watchers[identity]

    async def watch_for_revocations(self) -> NoReturn:
        while True:
            await trio.sleep(TRUST_S)
            if self._watchers:
                with suppress(Refused):
                    await self._read_revocations()

    async def _read_revocations(self) -> None:
        asked_at, since = trio.current_time(), keyring.Since(len(self._revoked))
        for key_id in await self._scopes.call(KeyringMachine, KEYRING, keyring.REVOCATIONS, since):
            self._revoked.add(_identity(key_id))
            for revoked in self._watchers.get(_identity(key_id), ()):
                revoked.set()
        self._read_at = max(self._read_at, asked_at)

    async def _issue(self, caller: Caller, request: a.IssueKey) -> a.IssuedKey:
        key = a.KEY_PREFIX + secrets.token_urlsafe(32)
        new = keyring.NewKey(hash_secret(key), key[:_PREFIX_CHARACTERS], request.owner.strip(), request.role)
        info = await self._scopes.call(KeyringMachine, KEYRING, keyring.ADD_KEY, new, caller.identity)
        return a.IssuedKey(**msgspec.structs.asdict(info), key=key)

    async def _revoke(self, caller: Caller, request: a.KeyName) -> a.KeyInfo:
        info = await self._scopes.call(KeyringMachine, KEYRING, admin.REVOKE_KEY, request, caller.identity)
        await trio.sleep(TRUST_S)
        return info

    async def _verify_audit(self, _caller: Caller, anchor: a.AuditAnchor) -> a.AuditVerdict:
        try:
            state = (await Replica.load(self._scopes.store, KeyringMachine, KEYRING)).machine.state
        except Damaged:
            return a.AuditVerdict(False, 0, a.CHAIN_START, "an entry in the store cannot be read")
        problem = a.find_break(state.audit, anchor.head)
        if problem is None and not state.keys_follow_from_audit():
            problem = "the stored keys are not those that the audit log made"
        return a.AuditVerdict(problem is None, len(state.audit), state.head, problem)

    async def _forward(self, caller: Caller, calls: list[Call]) -> list[Reply]:
        return await self._scopes.submit(KeyringMachine, KEYRING, caller.identity, calls)


def _identity(key_id: str) -> str:
    return f"key:{key_id}"
