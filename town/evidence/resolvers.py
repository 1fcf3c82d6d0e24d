"""Registries that say which controller key stands behind an identifier.

An identifier is a hash of its key. So a registry can admit or revoke an identity, but never forge one.
"""

import os
import re
from pathlib import Path
from typing import Annotated, Literal

import msgspec
from msgspec import Meta, Struct

from protocol.grants import PinnedIdentity
from protocol.signing import Signer
from town.base.errors import CheckFailed, InputError
from town.base.files import write_atomically
from town.base.json_values import JsonError, parse_json
from town.base.text import excerpt
from town.evidence.bundle import encode_record

_CALL_TIMEOUT_S = 15.0
_WORD_BYTES = 32


class _Entry(Struct):
    name: str
    controller_public: str


class _RegistryFile(Struct):
    format: Literal[1]
    identities: dict[str, _Entry]


class FileRegistry(Struct, frozen=True, tag_field="kind", tag="file", forbid_unknown_fields=True):
    """A JSON file of public keys, which a team can share."""

    path: str

    def __str__(self) -> str:
        return self.path

    async def controller_of(self, agent_id: str) -> str | None:
        entry = self._read().identities.get(agent_id)
        return entry.controller_public if entry else None

    def add(self, name: str, controller: Signer) -> None:
        registry = self._read() if Path(self.path).exists() else _RegistryFile(1, {})
        registry.identities[controller.agent_id] = _Entry(name, controller.public_hex)
        write_atomically(Path(self.path), encode_record(registry))

    def _read(self) -> _RegistryFile:
        try:
            return msgspec.convert(parse_json(Path(self.path).read_bytes()), _RegistryFile)
        except OSError as error:
            raise InputError(f"{self.path}: the registry cannot be read: {error.strerror}.") from None
        except JsonError as error:
            raise InputError(f"{self.path}: the registry {error}. It must be JSON.") from None
        except msgspec.ValidationError as error:
            raise InputError(f"{self.path}: this is not an identity registry: {error}.") from None


class ChainRegistry(Struct, frozen=True, tag_field="kind", tag="eth_call", forbid_unknown_fields=True):
    """A contract function that takes the identifier as a `string` and returns the key as `bytes32`."""

    url: str
    contract: Annotated[str, Meta(pattern="^0x[0-9a-fA-F]{40}$")]
    selector: Annotated[str, Meta(pattern="^0x[0-9a-fA-F]{8}$")]

    def __str__(self) -> str:
        # Hosted nodes put their API key in the URL's path, so no part of it is shown.
        return f"the contract {self.contract}"

    async def controller_of(self, agent_id: str) -> str | None:
        from town.base.http import HttpFailure, exchange, new_client
        from town.base.urls import normalise_url

        call = {"to": self.contract, "data": self.selector + _abi_string(agent_id).hex()}
        request = {"jsonrpc": "2.0", "id": 1, "method": "eth_call", "params": [call, "latest"]}
        url = normalise_url(self.url)
        try:
            async with new_client() as client:
                reply = await exchange(client, "POST", url, json=request, timeout_s=_CALL_TIMEOUT_S)
            word = reply.require_success().json_object().get("result")
        except HttpFailure as failure:
            raise CheckFailed(f"could not ask {self}: Town saw {failure}. {failure.fix}") from None
        if not (isinstance(word, str) and re.fullmatch("0x[0-9a-fA-F]{64}", word)):
            raise CheckFailed(f"{self} returned no bytes32. Check the chain, the address and the selector.")
        return word[2:].lower() if int(word, 16) else None


Resolver = FileRegistry | ChainRegistry


def configured_resolver(config: Path | None) -> Resolver | None:
    """The resolver that this YAML file, or else the one in `TOWN_RESOLVER`, describes."""
    if not (named := config or os.environ.get("TOWN_RESOLVER")):
        return None
    from town.base.documents import load_document

    resolver: Resolver = load_document(Path(named)).convert(Resolver)  # type: ignore[arg-type]
    if isinstance(resolver, FileRegistry):
        return FileRegistry(str(Path(named).parent / os.path.expanduser(resolver.path)))
    return resolver


async def resolve(resolver: Resolver, agent_id: str) -> PinnedIdentity:
    """Raises `CheckFailed` unless the registry holds the key that the identifier is made from."""
    controller_public = await resolver.controller_of(agent_id)
    if controller_public is None:
        raise CheckFailed(f"{excerpt(agent_id)} is not registered in {resolver}. Add it there.")
    try:
        return PinnedIdentity(agent_id, controller_public)
    except ValueError:
        raise CheckFailed(f"{resolver} holds a key for {excerpt(agent_id)} that is not its own.") from None


def _abi_string(text: str) -> bytes:
    """One `string` argument in Ethereum's ABI: where it starts, its length, and its padded bytes."""
    data = text.encode()
    head = _WORD_BYTES.to_bytes(_WORD_BYTES) + len(data).to_bytes(_WORD_BYTES)
    return head + data + bytes(-len(data) % _WORD_BYTES)
