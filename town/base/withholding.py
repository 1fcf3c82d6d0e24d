"""Removing known secrets from what a peer sent, in case it echoed them."""

import json
import re
from collections.abc import Iterable
from typing import Any

from protocol.canonical import canonical_bytes
from town.base.json_values import map_scalars
from town.base.text import REDACTED

# A shorter secret occurs inside honest words by chance, so it is removed only where it stands alone.
_LONG_CHARACTERS_MIN, _SHORT_CHARACTERS_MIN = 6, 3
_CREDENTIAL_NAME = re.compile("auth|cookie|credential|key|pass|pwd|secret|session|sig|token", re.IGNORECASE)
# Stricter than for a header: an environment is full of names such as PWD and XDG_SESSION_TYPE.
_SECRET_VARIABLE = re.compile("(key|token|secret|password|passwd|_pass|_pat)$", re.IGNORECASE)
_SWITCHES = {"true", "false", "null", "none", "yes", "off"}


def names_a_credential(name: str) -> bool:
    return _CREDENTIAL_NAME.search(name) is not None


def names_a_secret_variable(name: str) -> bool:
    """For the name of an environment variable, or of a command's option."""
    return _SECRET_VARIABLE.search(name) is not None


class Withholder:
    """Takes each value with its name. A short one, such as `v=2`, is a secret only if its name says so.

    A value that also occurs in `public` is no secret, and is left so that answers can still be judged.
    """

    def __init__(self, named: Iterable[tuple[str, str]], *, public: Any = None) -> None:
        known, patterns = canonical_bytes(public).decode(), dict[str, str]()
        for name, secret in named:
            if len(secret) >= _LONG_CHARACTERS_MIN:
                form = "{}"
            elif len(secret) >= _SHORT_CHARACTERS_MIN and names_a_credential(name):
                # A JSON escape, such as \n, ends in a letter and still starts a word.
                form = r"(?:(?<![A-Za-z0-9])|(?<=\\[nrt])){}(?![A-Za-z0-9])"
            else:
                continue
            if secret.lower() not in _SWITCHES and not re.search(form.format(re.escape(secret)), known):
                # An answer is often JSON inside text, where a secret appears escaped.
                for spelling in (secret, json.dumps(secret, ensure_ascii=False)[1:-1]):
                    patterns[spelling] = form.format(re.escape(spelling))
        longest_first = sorted(patterns, key=len, reverse=True)
        self._secrets = re.compile("|".join(map(patterns.__getitem__, longest_first))) if patterns else None

    def __call__(self, value: Any) -> Any:
        return map_scalars(value, self._scalar) if self._secrets else value

    def _scalar(self, value: Any) -> Any:
        assert self._secrets is not None
        if isinstance(value, str):
            return self._secrets.sub(REDACTED, value)
        if isinstance(value, int | float) and self._secrets.fullmatch(str(value).removesuffix(".0")):
            return REDACTED
        return value
