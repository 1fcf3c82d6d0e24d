"""Putting other people's text into our messages."""

import json
import re
from collections.abc import Iterable

REDACTED = "[redacted]"
"""What stands in for a secret. Evaluators look for it in stored bundles, so it cannot change."""

_EXCERPT_CHARACTERS = 80
# Control codes other than tab and newline, and the marks that reorder text on screen.
_UNPRINTABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str) -> str:
    """The text with anything that could drive a terminal spelled out as an escape."""
    return _UNPRINTABLE.sub(lambda found: found[0].encode("unicode_escape").decode(), text)


def xml_text(text: str) -> str:
    """As `printable`, without the two characters that XML forbids besides."""
    return printable(text).replace("\ufffe", "").replace("\uffff", "")


def excerpt(value: object) -> str:
    """A JSON value on one line; a long one is cut, and followed by its length."""
    text = printable(json.dumps(value, ensure_ascii=False, default=str))
    if len(text) <= _EXCERPT_CHARACTERS:
        return text
    return f"{text[:_EXCERPT_CHARACTERS]}... ({len(text)} characters)"


def nearest(word: str, choices: Iterable[str], *, cutoff: float = 0.6) -> str | None:
    """The choice that `word` is most likely a slip for."""
    import difflib

    by_folded = {choice.casefold(): choice for choice in choices}
    close = difflib.get_close_matches(word[:200].casefold(), by_folded, n=1, cutoff=cutoff)
    return by_folded[close[0]] if close else None


def unknown(what: str, word: str, choices: Iterable[str]) -> str:
    """The message for a name that is not among the choices."""
    names = sorted(choices)
    if guess := nearest(word, names):
        return f"unknown {what} {excerpt(word)}. Did you mean {excerpt(guess)}?"
    listed = ", ".join(names[:24]) + (", ..." if len(names) > 24 else "")
    return f"unknown {what} {excerpt(word)}." + (f" Use one of: {listed}." if names else "")


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
