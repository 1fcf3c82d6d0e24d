"""The keystore: long-lived controller keys, by name, under `TOWN_HOME`."""

import fcntl
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Literal

import msgspec

from protocol.grants import PinnedIdentity
from protocol.signing import Signer, agent_id
from town.base.errors import InputError
from town.base.files import create_secret
from town.base.places import home
from town.base.text import excerpt, unknown
from town.evidence.resolvers import FileRegistry, Resolver, configured_resolver, resolve

OPERATOR = "operator"
"""The identity that signs attestations and, by default, receipts."""

_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9._-]{0,63}")
_SUFFIX = ".key"


class _KeyFile(msgspec.Struct):
    format: Literal[1]
    seed: str


def identity_names() -> list[str]:
    return sorted(path.stem for path in _folder().glob(f"*{_SUFFIX}"))


def load_identity(name: str) -> Signer:
    """Raises `InputError`."""
    path = key_path(name)
    try:
        return Signer.from_hex(msgspec.json.decode(path.read_bytes(), type=_KeyFile).seed)
    except FileNotFoundError:
        problem = unknown("identity", name, identity_names())
        raise InputError(f"{problem} To make it, run: town identity new {name}") from None
    except ValueError:
        raise InputError(f"{path}: this key is damaged. Restore it, or move it away for a new one.") from None


def ensure_identity(name: str) -> Signer:
    """The named key, which is made and entered in the local registry on first use."""
    path = key_path(name)
    if not path.exists():
        with _lock():
            if not path.exists():
                controller = Signer.generate()
                # In this order, a crash between the two leaves no key that the registry lacks.
                local_registry().add(name, controller)
                create_secret(path, msgspec.json.encode(_KeyFile(1, controller.seed_hex)) + b"\n")
    return load_identity(name)


def expected_signer(text: str) -> str:
    """The identifier of a key that the user gave as an identifier, a public key or a local name."""
    typed = text.strip()
    if re.fullmatch("did:town:[0-9a-f]{24}", typed.lower()):
        return typed.lower()
    if re.fullmatch("[0-9a-f]{64}", typed.lower()):
        return agent_id(typed.lower())
    if not _NAME.fullmatch(typed):
        raise InputError(
            f"{excerpt(typed)} is not a did:town identifier, a public key or an identity's name."
        )
    return load_identity(typed).agent_id


async def pin_identity(name: str) -> tuple[Signer, PinnedIdentity]:
    """A role's controller key, and what the registry says to pin for it. Raises `UserFacingError`."""
    controller = ensure_identity(name)
    return controller, await resolve(resolver(), controller.agent_id)


def resolver(config: Path | None = None) -> Resolver:
    return configured_resolver(config) or local_registry()


def local_registry() -> FileRegistry:
    return FileRegistry(str(_folder() / "registry.json"))


def key_path(name: str) -> Path:
    if not _NAME.fullmatch(name):
        raise InputError(
            f"{excerpt(name)} cannot name an identity. "
            "Start with a letter or digit, and use at most 64 letters, digits, dots, dashes and underscores."
        )
    return _folder() / f"{name}{_SUFFIX}"


def _folder() -> Path:
    folder = home() / "identity"
    folder.mkdir(mode=0o700, exist_ok=True)
    return folder


@contextmanager
def _lock() -> Iterator[None]:
    with (_folder() / "lock").open("w") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        yield
