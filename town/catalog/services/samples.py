"""Telling the made-up credentials that documents show from those that were left in by mistake."""

from collections.abc import Iterable
from typing import Any

import msgspec

from town.catalog.secret_scan import GUESSED, Secret, find_secrets

_EXAMPLES = {"example", "examples", "x-example", "x-examples"}
_HEAD_CHARACTERS = 24


def only_samples(secrets: Iterable[Secret], root: Any) -> bool:
    """Whether each is in an example, or is a mere guess in prose, and is nowhere else."""
    examples, prose = list[Any](), list[Any]()
    elsewhere = _heads(_set_aside(root, examples, prose))
    in_prose = _heads(prose)
    shown = _heads(examples) | in_prose
    for secret in secrets:
        head = _head(secret)
        is_out_of_place = head in elsewhere or (head in in_prose and secret.kind != GUESSED)
        if head not in shown or is_out_of_place or "_live_" in head:
            return False
    return True


def _set_aside(value: Any, examples: list[Any], prose: list[Any]) -> Any:
    if isinstance(value, list):
        return [_set_aside(item, examples, prose) for item in value]
    if not isinstance(value, dict):
        return value
    rest = {}
    for key, item in value.items():
        if key in _EXAMPLES:
            examples.append(item)
        elif key == "description" and isinstance(item, str):
            prose.append(item)
        else:
            rest[key] = _set_aside(item, examples, prose)
    return rest


def _heads(value: Any) -> set[str]:
    return set(map(_head, find_secrets(msgspec.json.encode(value))))


def _head(secret: Secret) -> str:
    """Without what YAML and JSON spell differently, such as the line breaks of a private key."""
    return "".join(secret.value[:200].replace("\\n", " ").split())[:_HEAD_CHARACTERS]
