"""From a model's name and the environment to an endpoint and a key."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal, NamedTuple
from urllib.parse import urlsplit

from protocol.records import Json
from town.base.errors import InputError
from town.base.text import excerpt
from town.base.urls import normalise_url

MOCK = "mock:v1"

Backend = Literal["mock", "compatible", "openai", "anthropic"]


class _Vendor(NamedTuple):
    backend: Backend
    url: str
    key_variable: str


_OLLAMA_URL = "http://127.0.0.1:11434/v1"
_VENDORS = {
    "openai": _Vendor("openai", "https://api.openai.com/v1", "OPENAI_API_KEY"),
    "anthropic": _Vendor("anthropic", "https://api.anthropic.com/v1", "ANTHROPIC_API_KEY"),
}


@dataclass(frozen=True)
class ModelChoice:
    name: str
    """As the user gave it, and as records show it."""
    backend: Backend
    model: str = ""
    """As the endpoint knows it."""
    url: str = field(default="", repr=False)
    key: str = field(default="", repr=False)

    def dependency(self) -> Json:
        """What a run records. Any endpoint can change the weights behind a name; only the mock is pinned."""
        if self.backend == "mock":
            return {"model": self.name, "mutable": False}
        # Some gateways put a key in the path, so only the host is recorded.
        return {"model": self.name, "mutable": True, "host": urlsplit(self.url).netloc.rpartition("@")[2]}

    def environment(self) -> dict[str, str]:
        """The variables with which another process makes the same choice."""
        variables = {"TOWN_MODEL": self.name, "TOWN_MODEL_URL": self.url, "TOWN_MODEL_KEY": self.key}
        return {name: value for name, value in variables.items() if value}


def choose_model(name: str | None = None, environ: Mapping[str, str] = os.environ) -> ModelChoice:
    """Read `mock:v1`, `openai:MODEL`, `anthropic:MODEL` or a plain name. Raises `InputError`."""
    name = (name or environ.get("TOWN_MODEL") or "").strip() or MOCK
    prefix, _, model = (part.strip() for part in name.partition(":"))
    prefix = prefix.lower()
    if prefix == "mock":
        if model.lower() not in ("", "v1"):
            raise InputError(f"unknown mock model {excerpt(name)}. Use {MOCK}.")
        return ModelChoice(MOCK, "mock")
    if model.startswith("//"):
        raise InputError("a model is chosen by name. Put its address in TOWN_MODEL_URL.")
    url, key = environ.get("TOWN_MODEL_URL", "").strip(), environ.get("TOWN_MODEL_KEY", "").strip()
    if (vendor := _VENDORS.get(prefix)) is None:
        return ModelChoice(name, "compatible", name, normalise_url(url or _OLLAMA_URL), _sendable(key))
    if not model:
        raise InputError(f"name the model too, as in {prefix}:MODEL.")
    # A vendor's own variable goes to that vendor alone.
    if not url and not (key := key or environ.get(vendor.key_variable, "").strip()):
        raise InputError(f"{excerpt(name)} needs a key. Set TOWN_MODEL_KEY or {vendor.key_variable}.")
    return ModelChoice(name, vendor.backend, model, normalise_url(url or vendor.url), _sendable(key))


def _sendable(key: str) -> str:
    if not (key.isascii() and key.isprintable()):
        raise InputError("the model's key holds a character that a header cannot carry. Copy it again.")
    return key
