"""The stock identity, auth and registry layers."""

from __future__ import annotations

import hashlib
import hmac
import secrets
from collections import defaultdict
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from protocol.records import Json
from town.lab.values import encode_sorted

if TYPE_CHECKING:
    from town.lab.world import World

_BLOCK_BYTES = 64
_INNER_PAD = bytes(byte ^ 0x36 for byte in range(256))
_OUTER_PAD = bytes(byte ^ 0x5C for byte in range(256))


class Keys:
    """Gives each agent a fresh secret key, and a card in the style of AgentFacts."""

    def __init__(self, world: World) -> None:
        self.world = world
        self._keys: dict[str, bytes] = {}

    def create(self, name: str) -> None:
        self._keys[name] = secrets.token_bytes(32)
        self.world.record("identity", "identity_created", name, {})

    def key(self, name: str) -> bytes | None:
        return self._keys.get(name)

    def card(self, name: str, capabilities: list[str], facts: Json) -> Json:
        return {"name": name, "capabilities": capabilities, "facts": facts}


class HmacAuth:
    """Signs with HMAC-SHA256 under the agent's own key, so a forged sender or a changed byte fails."""

    def __init__(self, world: World) -> None:
        self.world = world
        # Each key's two padded blocks are hashed once (RFC 2104, section 4): thrice the speed of `hmac`.
        self._keyed: dict[str, tuple[Any, Any]] = {}

    def sign_as(self, name: str, payload: bytes) -> str:
        keyed = self._keyed.get(name) or self._prepare(name)
        if keyed is None:
            return ""
        inner, outer = keyed[0].copy(), keyed[1].copy()
        inner.update(payload)
        outer.update(inner.digest())
        signature: str = outer.hexdigest()
        return signature

    def verify(self, claimed_name: str, payload: bytes, signature: str, subject: str) -> bool:
        if (
            signature
            and signature.isascii()
            and hmac.compare_digest(self.sign_as(claimed_name, payload), signature)
        ):
            return True
        self.world.record("auth", "signature_invalid", subject, {"claimed": claimed_name})
        return False

    def _prepare(self, name: str) -> tuple[Any, Any] | None:
        key = self.world.layers.identity.key(name)
        if key is None:
            return None
        block = (hashlib.sha256(key).digest() if len(key) > _BLOCK_BYTES else key).ljust(_BLOCK_BYTES, b"\0")
        self._keyed[name] = (
            hashlib.sha256(block.translate(_INNER_PAD)),
            hashlib.sha256(block.translate(_OUTER_PAD)),
        )
        return self._keyed[name]


class PlainAuth:
    """Believes every claim. It exists to show what the auth layer is for."""

    def __init__(self, world: World) -> None:
        self.world = world

    def sign_as(self, name: str, payload: bytes) -> str:
        return name

    def verify(self, claimed_name: str, payload: bytes, signature: str, subject: str) -> bool:
        return True


class Index:
    """Lists cards by capability. A card that fails verification is kept apart."""

    def __init__(self, world: World) -> None:
        self.world = world
        self._cards: dict[str, Json] = {}
        self._unverified: dict[str, Json] = {}
        self._offering: defaultdict[str, list[str]] = defaultdict(list)

    def publish(self, publisher: str, card: Json, signature: str) -> bool:
        name = card["name"]
        verified = self.world.layers.auth.verify(name, encode_sorted(card), signature, name)
        detail = {"publisher": publisher, "capabilities": card["capabilities"]}
        self.world.record("registry", "card_registered" if verified else "card_unverified", name, detail)
        if not verified:
            self._unverified[publisher] = card
            return False
        for capability in dict.fromkeys(self._cards.get(name, {}).get("capabilities", ())):
            self._offering[capability].remove(name)
        self._cards[name] = card
        for capability in dict.fromkeys(card["capabilities"]):
            self._offering[capability].append(name)
        return True

    def names_with(self, capability: str) -> Sequence[str]:
        return self._offering.get(capability, ())

    def lookup(self, capability: str, include_unverified: bool) -> list[Json]:
        cards = [self._cards[name] | {"verified": True} for name in self.names_with(capability)]
        if include_unverified:
            doubtful = self._unverified.values()
            cards += [card | {"verified": False} for card in doubtful if capability in card["capabilities"]]
        return cards
