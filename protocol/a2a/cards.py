"""Agent cards: writing ours, and reading anyone's without trusting its shape."""

from collections.abc import Iterator
from typing import Any

from msgspec import Struct, to_builtins

from protocol.a2a.values import VERSIONS, Version
from protocol.records import Json

CARD_PATHS = ("/.well-known/agent-card.json", "/.well-known/agent.json")
"""The current path, then the older one."""
_REQUIRED = {
    "name": str,
    "description": str,
    "version": str,
    "capabilities": dict,
    "defaultInputModes": list,
    "defaultOutputModes": list,
    "skills": list,
}


class Skill(Struct, frozen=True):
    id: str
    name: str
    description: str
    tags: list[str] = []
    examples: list[str] = []


class Identity(Struct, frozen=True):
    """What an agent of ours says about itself."""

    name: str
    description: str
    version: str
    skills: list[Skill]
    bearer_auth: bool = False


class Interface(Struct, frozen=True, omit_defaults=True):
    """One way to reach an agent, as its card states it."""

    url: str
    binding: str
    version: str
    """Major and minor only."""
    tenant: str = ""

    @property
    def dialect(self) -> Version:
        """The version of ours that is closest to the one stated."""
        return "0.3" if self.version.startswith("0.") else "1.0"


def build_card(identity: Identity, url: str, *, with_old_fields: bool) -> Json:
    """A 1.0 card. The old fields let 0.3 clients read it, though strict 1.0 validators refuse them."""
    card: Json = {
        "name": identity.name,
        "description": identity.description,
        "version": identity.version,
        "supportedInterfaces": [
            {"url": url, "protocolBinding": "JSONRPC", "protocolVersion": version} for version in VERSIONS
        ],
        "capabilities": {"streaming": True, "pushNotifications": False},
        "defaultInputModes": ["text/plain", "application/json"],
        "defaultOutputModes": ["text/plain", "application/json"],
        "skills": to_builtins(identity.skills),
    }
    if with_old_fields:
        card |= {"url": url, "preferredTransport": "JSONRPC", "protocolVersion": "0.3.0"}
    if identity.bearer_auth:
        scheme: Json = {"httpAuthSecurityScheme": {"scheme": "bearer"}}
        card |= {"securitySchemes": {"bearer": scheme}, "securityRequirements": [{"schemes": {"bearer": {}}}]}
        if with_old_fields:
            scheme |= {"type": "http", "scheme": "bearer"}
            card["security"] = [{"bearer": []}]
    return card


def interfaces_of(card: Json) -> list[Interface]:
    """Every interface that the card lists, in its order, once each."""
    found = [
        Interface(
            _text(entry, "url"),
            _text(entry, "protocolBinding").upper() or "JSONRPC",
            major_minor(_text(entry, "protocolVersion")) or "1.0",
            _text(entry, "tenant"),
        )
        for entry in _objects(card, "supportedInterfaces")
    ]
    old_version = major_minor(_text(card, "protocolVersion")) or "0.3"
    main = {"url": card.get("url"), "transport": card.get("preferredTransport")}
    found += [
        Interface(_text(entry, "url"), _text(entry, "transport").upper() or "JSONRPC", old_version)
        for entry in (main, *_objects(card, "additionalInterfaces"))
    ]
    return [interface for interface in dict.fromkeys(found) if interface.url]


def skills_of(card: Json) -> list[Skill]:
    return [
        Skill(
            _text(entry, "id"),
            _text(entry, "name"),
            _text(entry, "description"),
            _of_type(entry, "tags", str),
            _of_type(entry, "examples", str),
        )
        for entry in _objects(card, "skills")
    ]


def streams(card: Json) -> bool:
    capabilities = card.get("capabilities")
    return isinstance(capabilities, dict) and capabilities.get("streaming") is True


def card_problems(card: Json) -> Iterator[str]:
    """What both versions require of a card, and this one lacks."""
    for name, kind in _REQUIRED.items():
        if not isinstance(card.get(name), kind):
            yield f"{name} is {'of the wrong type' if name in card else 'missing'}"
    if card.get("skills") == []:
        yield "skills is empty"
    if not interfaces_of(card):
        yield "it names no address, in supportedInterfaces or url"


def major_minor(version: str) -> str:
    return ".".join([*version.split("."), "0"][:2]) if version else ""


def _text(entry: Json, name: str) -> str:
    value = entry.get(name)
    return value if isinstance(value, str) else ""


def _objects(entry: Json, name: str) -> list[Json]:
    return _of_type(entry, name, dict)


def _of_type(entry: Json, name: str, kind: type) -> list[Any]:
    items = entry.get(name)
    return [item for item in items if isinstance(item, kind)] if isinstance(items, list) else []
