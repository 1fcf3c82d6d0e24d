"""API keys and the audit log, in one scope. An audit entry is the very fact that makes or revokes a key."""

from typing import Literal

from msgspec import Struct, structs

from protocol import access as a
from protocol.operations import Nothing, Operation, admin
from protocol.refusals import Refused
from town.coordinator.internal import internal
from town.coordinator.machine import Machine, handles

KEYRING = "all"
KEY_ID_DIGITS = 16
"""A key's id is the start of its hash, so the audit log says which key was made."""


class KeyringState(Struct):
    keys: dict[str, a.KeyInfo] = {}
    hashes: dict[str, str] = {}
    """By key id."""
    revoked: list[str] = []
    audit: list[a.AuditEntry] = []
    version: Literal[1] = 1

    @property
    def head(self) -> str:
        return self.audit[-1].hash if self.audit else a.CHAIN_START

    def keys_follow_from_audit(self) -> bool:
        rebuilt = KeyringState()
        for entry in self.audit:
            Audited(entry, self.hashes.get(entry.detail.get("key_id", ""), "")).apply(rebuilt, entry.at)
        return rebuilt == self and all(hashed.startswith(key_id) for key_id, hashed in self.hashes.items())


class Audited(Struct, frozen=True, array_like=True, tag="audited"):
    entry: a.AuditEntry
    key_hash: str = ""

    def apply(self, state: KeyringState, at: float) -> None:
        entry, key_id = self.entry, self.entry.detail.get("key_id", "")
        state.audit.append(entry)
        if entry.action == "key_issued":
            prefix, owner, role = (entry.detail.get(name, "") for name in ("prefix", "owner", "role"))
            state.keys[key_id] = a.KeyInfo(key_id, prefix, owner, role, entry.at, None)  # type: ignore[arg-type]
            state.hashes[key_id] = self.key_hash
        elif key_id in state.keys:
            state.keys[key_id] = structs.replace(state.keys[key_id], revoked_at=entry.at)
            state.revoked.append(key_id)


class NewKey(Struct, frozen=True):
    key_hash: str
    prefix: str
    owner: str
    role: a.Role


class KeyHash(Struct, frozen=True):
    key_hash: str


class Since(Struct, frozen=True):
    count: int


ADD_KEY: Operation[NewKey, a.KeyInfo] = internal("add_key", "Keep a new key's hash.", NewKey, a.KeyInfo)
FIND_KEY: Operation[KeyHash, a.KeyInfo | None] = internal(
    "find_key", "Look a key up by its hash.", KeyHash, a.KeyInfo | None
)
REVOCATIONS: Operation[Since, list[str]] = internal(
    "revocations", "The ids of revoked keys, after the first `count`.", Since, list[str]
)


class KeyringMachine(Machine[KeyringState]):
    """Each caller is the actor that the audit log names."""

    kind = "keys"
    state_type = KeyringState
    fact_type = Audited

    @handles(ADD_KEY)
    def add(self, actor: str, key: NewKey) -> a.KeyInfo:
        key_id = key.key_hash[:KEY_ID_DIGITS]
        assert key_id not in self.state.keys
        detail = {"key_id": key_id, "prefix": key.prefix, "owner": key.owner, "role": key.role}
        self.record(Audited(self._entry(actor, "key_issued", detail), key.key_hash))
        return self.state.keys[key_id]

    @handles(admin.REVOKE_KEY)
    def revoke(self, actor: str, request: a.KeyName) -> a.KeyInfo:
        named = [key for key in self.state.keys.values() if request.key_id in (key.key_id, key.prefix)]
        if len(named) != 1:
            raise Refused("unknown_key", "Several keys have that prefix. Give the id." if named else "")
        (key,) = named
        if key.revoked_at is None:
            detail = {"key_id": key.key_id, "owner": key.owner}
            self.record(Audited(self._entry(actor, "key_revoked", detail)))
        return self.state.keys[key.key_id]

    @handles(FIND_KEY)
    def find(self, _actor: str, request: KeyHash) -> a.KeyInfo | None:
        key_id = request.key_hash[:KEY_ID_DIGITS]
        return self.state.keys[key_id] if self.state.hashes.get(key_id) == request.key_hash else None

    @handles(REVOCATIONS)
    def revocations(self, _actor: str, since: Since) -> list[str]:
        return self.state.revoked[since.count :]

    @handles(admin.LIST_KEYS)
    def list_keys(self, _actor: str, _request: Nothing) -> a.KeyList:
        return a.KeyList(list(self.state.keys.values()))

    @handles(admin.AUDIT)
    def audit(self, _actor: str, page: a.AuditPage) -> a.AuditLog:
        return a.AuditLog(self.state.audit[page.after :][: page.limit])

    def _entry(
        self, actor: str, action: Literal["key_issued", "key_revoked"], detail: dict[str, str]
    ) -> a.AuditEntry:
        entry = a.AuditEntry(len(self.state.audit) + 1, self.now, actor, action, detail, self.state.head, "")
        return structs.replace(entry, hash=entry.true_hash())
