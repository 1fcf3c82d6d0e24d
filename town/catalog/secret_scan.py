"""Finding credentials in other people's files, and keeping them out of what Town says about them."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from town.base.text import REDACTED

GUESSED = "a credential"
"""The kind of a secret that has no known format, and only a telling name."""

# Each pattern starts with a literal, which lets `re` skip through megabytes. Group 1, if any, is the secret.
_FORMATS = [
    (kind, re.compile(pattern))
    for kind, pattern in [
        (
            "a private key",
            rb"-----BEGIN [A-Z ]{0,20}PRIVATE KEY[A-Z ]{0,6}-----((?:[\w+/=\s\\:,]|-(?!-)){40,})",
        ),
        ("an AWS access key", rb"A[KS]IA[0-9A-Z]{16}\b"),
        ("a GitHub token", rb"gh[pousr]_[A-Za-z0-9]{30,}"),
        ("a GitHub token", rb"github_pat_\w{30,}"),
        ("a GitLab token", rb"glpat-[\w-]{20,}"),
        ("a Google API key", rb"AIza[\w-]{35}"),
        ("a Hugging Face token", rb"hf_[A-Za-z0-9]{30,}"),
        ("a Slack token", rb"xox[abeprs]-[\w-]{10,}"),
        ("a Slack webhook", rb"hooks\.slack\.com/services/(T\w+/B\w+/\w{16,})"),
        ("a Stripe key", rb"sk_(?:live|test)_[A-Za-z0-9]{12,}"),
        ("a Stripe key", rb"rk_(?:live|test)_[A-Za-z0-9]{12,}"),
        ("a model API key", rb"sk-(?=[\w-]{0,40}?[A-Za-z0-9]{16})[\w-]{20,}"),
        ("a JSON web token", rb"eyJ[\w-]{8,400}\.eyJ[\w-]{8,8000}\.[\w-]{16,}"),
    ]
]
_URL_PASSWORD = re.compile(rb"://[^\s/:@\"'<>]{0,200}:([^\s/@\"'<>]{3,200})@")
_ASSIGNED = rb"[\\\"']{0,2} {0,3}(?::|=|: ?str ?=) {0,3}[\\\"']{0,2}([\w+/=.~!@#%^*-]{8,})"
# These are matched in lower case, and count only if the value looks random.
_NAMED = [
    re.compile(pattern)
    for pattern in [
        *(
            word + _ASSIGNED
            for word in (rb"secret(?:[_-]?(?:access[_-]?)?key)?", rb"token", rb"passw(?:or)?d")
        ),
        *(word + rb"[_-]?key" + _ASSIGNED for word in (rb"api", rb"access", rb"private")),
        rb"bearer ([\w+/=.~-]{16,})",
        rb"basic ([a-z0-9+/]{16,}={0,2})",
    ]
]
_PLACEHOLDER = re.compile(rb"example|placeholder|your|changeme|redacted|xxxxx|\*\*\*|\.\.\.|^[${%]", re.I)
_STAND_IN_PASSWORDS = {b"pass", b"password", b"passwd", b"pwd", b"secret", b"token"}
# A known secret is looked up by its prefix and recognised by its head, so the cost does not grow with it.
_PREFIX_LENGTH, _HEAD_LENGTH = 8, 32
_REST_OF_SECRET = re.compile(r"[\w+/=.~!@#%^*-]*")
_LINE_CHARACTERS_MAX = 240


class Secret(NamedTuple):
    kind: str
    line: int
    value: str


def find_secrets(data: bytes) -> list[Secret]:
    found = []
    line, counted_to, covered_to = 1, 0, 0
    for start, end, kind in sorted(_spans(data), key=lambda span: span[0]):
        if end > covered_to:
            line += data.count(b"\n", counted_to, start)
            counted_to, covered_to = start, end
            found.append(Secret(kind, line, data[start:end].decode(errors="replace")))
    return found


class Redactor:
    """Withholds the secrets that a scan found, wherever else they appear, and any that the text shows."""

    def __init__(self, known: Iterable[Secret] = ()) -> None:
        self._heads = {secret.value[:_HEAD_LENGTH] for secret in known}
        self._lengths: dict[str, set[int]] = defaultdict(set)
        for head in self._heads:
            self._lengths[head[:_PREFIX_LENGTH]].add(len(head))

    def __call__(self, text: str) -> str:
        spans = list(self._known_spans(text))
        # One byte a character, so that the offsets fit the text.
        spans += [(start, end) for start, end, _ in _spans(text.encode("ascii", "replace"))]
        parts, kept_from = [], 0
        for start, end in sorted(spans):
            if start >= kept_from:
                parts += [text[kept_from:start], REDACTED]
            kept_from = max(kept_from, end)
        return "".join(parts) + text[kept_from:]

    def line(self, text: str) -> str:
        """Redacted, then cut to one short line. Invisible characters, which a model reads, are spelled."""
        line = " ".join(self(text).split())
        if len(line) > _LINE_CHARACTERS_MAX:
            line = line[:_LINE_CHARACTERS_MAX] + "..."
        return line if line.isprintable() else "".join(c if c.isprintable() else ascii(c)[1:-1] for c in line)

    def _known_spans(self, text: str) -> Iterator[tuple[int, int]]:
        end = 0
        for start in range(len(text) if self._heads else 0):
            for length in self._lengths.get(text[start : start + _PREFIX_LENGTH], ()):
                if start + length > end and text[start : start + length] in self._heads:
                    rest = _REST_OF_SECRET.match(text, start + length) if length == _HEAD_LENGTH else None
                    end = rest.end() if rest else start + length
                    yield start, end


def _spans(data: bytes) -> Iterator[tuple[int, int, str]]:
    for kind, pattern in _FORMATS:
        for match in pattern.finditer(data):
            start, end = match.span(pattern.groups)
            if _starts_a_word(data, match.start()) and not _PLACEHOLDER.search(data[start:end][:64]):
                yield start, end, kind
    for match in _URL_PASSWORD.finditer(data):
        if match[1].lower() not in _STAND_IN_PASSWORDS and not _PLACEHOLDER.search(match[1]):
            yield *match.span(1), "a password in a URL"
    lowered = data.lower()
    for pattern in _NAMED:
        for match in pattern.finditer(lowered):
            start, end = match.span(1)
            if _looks_random(data[start:end]) and data[end : end + 1] not in (b"(", b"["):
                yield start, end, GUESSED


def _starts_a_word(data: bytes, at: int) -> bool:
    before = data[max(at - 2, 0) : at]
    return not before[-1:].isalnum() or before in (rb"\n", rb"\r", rb"\t")


def _looks_random(value: bytes) -> bool:
    """True of generated keys and strong passwords; false of words, names in code and `password123`."""
    switches = len(re.findall(rb"[0-9][A-Za-z]|[A-Za-z][0-9]", value[:64]))
    long_and_mixed = len(value) >= 16 and len(re.findall(rb"[a-z][A-Z]", value[:24])) >= 5
    return (switches >= 2 or long_and_mixed) and not _PLACEHOLDER.search(value)
