"""What to probe: a name for each URL."""

import re
from pathlib import Path

from town.base.documents import load_document
from town.base.errors import InputError
from town.base.urls import normalise_url

_NAME = re.compile(r"\w[\w. -]{0,63}")


def checked_url(name: str, url: str) -> str:
    """Raises `InputError`, which does not repeat a bad name: it may be a URL with a secret in it."""
    if not _NAME.fullmatch(name):
        raise InputError(
            "a target's name is up to 64 letters, digits, spaces, dots or hyphens, before its URL."
        )
    return normalise_url(url)


def read_targets(path: Path) -> dict[str, str]:
    """A YAML or JSON mapping of names to URLs. Raises `InputError`."""
    document = load_document(path)
    targets = {}
    for name, url in document.value.items():
        try:
            if not isinstance(url, str):
                raise InputError("expected a URL. Write each line as `name: URL`.")
            targets[name] = checked_url(name, url)
        except InputError as error:
            raise document.error((name,) if _NAME.fullmatch(name) else (), str(error)) from None
    return targets
