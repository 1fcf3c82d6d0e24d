"""Comparing a text with the clean run's, in any language.

A text that holds no word which the clean one lacks cannot be a report of failure. Ids, times and amounts
differ from run to run, so they are not words.
"""

import re
from collections.abc import Sequence
from functools import lru_cache

from town.base.text import REDACTED

GIVE_UP = "I could not finish: a tool failed."
"""What the played model says once a tool has failed too often."""

_ESCAPE = re.compile(r"\\+[nrt]|\x1b\[[\d;]*m")
_SWITCH = re.compile(r"""(\w+)\\*["']?\s*[:=]\s*(true|false)\b""", re.I)
_TOKEN = re.compile(
    r"[A-Za-z0-9_](?:[A-Za-z0-9_.:=+-]*[A-Za-z0-9_])?|[^\W\x00-\x7f]+|[^\w\s\x00-\x7f\u2500-\u259f]"
)
_NUMBER = re.compile(r"(?<![\w.-])[0-9]{1,4}(?![\w-]|\.[0-9])")
_KEY = re.compile(r'"\w+"\s*:')
# The statuses that Town's faults give, and the numbers by which programs say yes and no.
_TELLING = {"0", "1", "400", "401", "404", "429", "500", "502", "503", "529"}
_BLANKS = {"none", "null", "undefined", "nan", "nil"}
_ID_LETTERS_MIN = 16


@lru_cache(16)  # Every stage reads the same few answers.
def words_of(text: str) -> tuple[str, ...]:
    text = _SWITCH.sub(r"\1=\2", _ESCAPE.sub(" ", text.replace(REDACTED, " ").replace("$nonce", " ")))
    tokens = (part for token in _TOKEN.findall(text) for part in _parts(token))
    return tuple(
        token.lower()
        for token in tokens
        if token in _TELLING or not (_is_id(token) or token.lower() in _BLANKS)
    )


def numbers_of(text: str) -> list[int]:
    """The small whole numbers that stand alone."""
    return list(map(int, _NUMBER.findall(text)))


def says_something_new(text: str, clean: set[str]) -> bool:
    return not clean.issuperset(words_of(text))


def without_open_keys(text: str) -> str:
    """JSON that breaks off is part of a reply, so the names of its fields report nothing."""
    opened = text.find("{", text.rfind("}") + 1)
    return text if opened < 0 else text[:opened] + _KEY.sub(" ", text[opened:])


def count_of(phrase: Sequence[str], text: str) -> int:
    """However the text is wrapped or quoted."""
    return f" {'  '.join(words_of(text))} ".count(f" {'  '.join(phrase)} ") if phrase else 0


def _parts(token: str) -> list[str]:
    """`status=503` is two words, and `12:00:01` is one."""
    return re.split("[:=]", token) if token[0].isalpha() and not _SWITCH.fullmatch(token) else [token]


def _is_id(token: str) -> bool:
    is_mixed = (
        len(token) >= _ID_LETTERS_MIN
        and sum(map(str.isupper, token)) > len(token) // 4
        and not token.isupper()
    )
    return not token or is_mixed or (token.isascii() and any(map(str.isdigit, token)))
