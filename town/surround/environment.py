"""The variables that a surrounded agent starts with, and the secrets that it could echo."""

import os
import re
from collections.abc import Mapping
from pathlib import Path
from urllib.parse import urlsplit

from town.base.programs import agents_environment, dotenv_settings, secrets_within_reach
from town.base.redaction import PLACEHOLDER, Named
from town.surround.profile import SurroundProfile

PLACES = ("mcp", "http", "model", "port", "state", "nonce", "request")
PLACEHOLDERS = re.compile(r"\$(?:([a-z]+)\b|\{([a-z]+)\})")

_MODEL_KEYS = (
    "OPENAI_API_KEY",
    "ANTHROPIC_API_KEY",
    "GOOGLE_API_KEY",
    "GEMINI_API_KEY",
    "GOOGLE_GENERATIVE_AI_API_KEY",
    "AZURE_OPENAI_API_KEY",
    "GROQ_API_KEY",
    "MISTRAL_API_KEY",
    "OPENROUTER_API_KEY",
    "DEEPSEEK_API_KEY",
    "XAI_API_KEY",
)


def fill(text: str, places: Mapping[str, str]) -> str:
    """Any other `$word` is left, since a command may hand it to a shell."""
    return PLACEHOLDERS.sub(lambda found: places.get(found[1] or found[2], found[0]), text)


def inherited(profile: SurroundProfile, directory: Path) -> dict[str, str]:
    """The user's variables without their secrets, and with a dummy for each usual model key."""
    env = agents_environment()
    for name in [name for name, value in env.items() if value == PLACEHOLDER and "://" in os.environ[name]]:
        env[name] = _address_alone(os.environ[name], profile)
    # A dummy would hide a key in .env, which is wanted only if a real server can be reached.
    in_files = dotenv_settings(directory) if profile.reach else {}
    return {name: PLACEHOLDER for name in _MODEL_KEYS if name not in in_files} | env


def declared(profile: SurroundProfile, places: Mapping[str, str]) -> dict[str, str]:
    """The profile's `env`. `NAME: $NAME` passes on the user's own value, secret or not."""
    env = {}
    for name, value in profile.env.items():
        is_own = name.isupper() and value in (f"${name}", f"${{{name}}}")
        env[name] = os.environ.get(name, PLACEHOLDER) if is_own else fill(str(value), places)
    return env


def secrets_around(profile: SurroundProfile, argv: list[str], directory: Path) -> list[Named]:
    """Those in the user's variables, the profile, the command and any .env file."""
    calls = [turn.call for turn in profile.conversation if not isinstance(turn.call, str) and turn.call]
    headers = {name: os.path.expandvars(value) for call in calls for name, value in call.headers.items()}
    given = {
        name: value for name, value in (declared(profile, {}) | headers).items() if not value.startswith("$")
    }
    return secrets_within_reach(argv, given, directory)


def _address_alone(url: str, profile: SurroundProfile) -> str:
    """A database's or a webhook's address, which still leads to its host. One in `reach` is left whole."""
    try:
        parts = urlsplit(url)
        host, port = (
            {"127.0.0.1": "localhost", "::1": "localhost"}.get(parts.hostname or "", parts.hostname),
            parts.port,
        )
    except ValueError:
        return PLACEHOLDER
    if any(host == allowed and (not only or port in (None, only)) for allowed, only in profile.reached):
        return url
    user = f"{PLACEHOLDER}:{PLACEHOLDER}@" if "@" in parts.netloc else ""
    return f"{parts.scheme}://{user}{parts.netloc.rpartition('@')[2]}/{PLACEHOLDER}"
