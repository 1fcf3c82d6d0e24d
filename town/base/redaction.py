"""Telling what is a secret, and removing known secrets from whatever an agent may have echoed."""

import base64
import json
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from itertools import pairwise
from typing import Any, Self
from urllib.parse import quote, quote_plus, unquote, urlsplit

from town.base.json_values import map_scalars
from town.base.text import REDACTED
from town.base.urls import bare_url, is_loopback, named_credentials_in, normalise_url, origin

PLACEHOLDER = "withheld-by-town"
"""What an agent finds in a variable whose secret it was not given."""

Named = tuple[str, str]

# A shorter secret occurs inside honest words by chance, so it is removed only where it stands alone.
_LONG_CHARACTERS_MIN, _SHORT_CHARACTERS_MIN = 6, 3
# An escape in JSON, such as \n, ends in a letter and still starts a word.
_ALONE = r"(?:(?<![A-Za-z0-9])|(?<=\\[nrt])){}(?![A-Za-z0-9])"
_NO_SECRETS = {"", "true", "false", "null", "none", "yes", "no", "on", "off", "0", "1", PLACEHOLDER}

# These three match a name that is written in lower case, with an underscore between its words.
_SECRET_NAME = re.compile(
    r"(key|token|secret|password|passwd|passphrase|credentials?|_pwd|_pat|cookie|_headers|authorization)$"
    r"|(^|_)(pass|auth|connection_string|database_ur[il])$"
)
_SECRET_WORD = re.compile(r"(^|_)((api)?keys?|tokens?|secrets?|passwords?|creds|dsn|webhooks?)(_|$)")
_SETTING_NAME = re.compile(
    r"_(file|path|dir|name|type|mode|host|port|endpoint|header|prefix|field|backend|algorithm|version|region"
    r"|ttl|expiry|timeout|limit|length|size|count)$|(^|_)(public|idempotency|sort|partition|cache|primary)_key$"
    r"|^sec_websocket_key$|^access_control_"
)
_CREDENTIAL_NAME = re.compile("auth|cookie|credential|key|pass|pwd|secret|session|sig|token", re.IGNORECASE)
_KEY_FORMAT = re.compile(
    r"(sk-|[sr]k_(live|test)_|gh[pousr]_|github_pat_|glpat-|xox[abeprs]-)[\w-]{16,}$|-----BEGIN .*PRIVATE KEY"
)
_URL = re.compile(r"[A-Za-z][A-Za-z0-9+.:-]{0,40}://\S+")
_PASSWORD_SETTING = re.compile(r"(?:^|[; ])(?:password|pwd|accountkey)=([^;\s]+)", re.IGNORECASE)
_SCHEME_AND_TOKEN = re.compile(r"(?:^|[:=] ?)(bearer|basic) +(\S+)$", re.IGNORECASE | re.MULTILINE)


def is_secret(name: str, value: str) -> bool:
    """For a variable, an option or a header. A URL is judged by what it holds, whatever its name."""
    value = value.strip()
    if value.lower() in _NO_SECRETS:
        return False
    words = "_".join(re.findall("[A-Z0-9]+(?![a-z])|[A-Z]?[a-z0-9]+", name)).lower()
    if any(_secrets_inside(value)) or _KEY_FORMAT.match(value):
        return True
    if _URL.fullmatch(value):
        address = origin(value)
        is_webhook = "webhook" in words or re.search(r"://hooks\.|/webhook", value) is not None
        return is_webhook and address is not None and not is_loopback(address[1])
    if _SETTING_NAME.search(words):
        return False
    is_quantity = re.fullmatch(r"[0-9.]+[a-z]?", value) is not None  # As in MAX_TOKENS=4096.
    return bool(_SECRET_NAME.search(words) or (_SECRET_WORD.search(words) and not is_quantity))


def secrets_in(env: Mapping[str, str], argv: Sequence[str] = ()) -> list[Named]:
    """What a program that starts with these could quote: each secret whole, and any password inside it."""
    given = list(env.items())
    given += [
        (flag, word) for flag, word in pairwise(argv) if flag[:1] == "-" != word[:1] and "=" not in flag
    ]
    for word in argv:
        setting = re.fullmatch(r"([\w.-]+)(?:=|: )(.*)", word, re.DOTALL)
        given.append((setting[1], setting[2]) if setting else ("", word))
    secrets = [(name, value) for name, value in given if is_secret(name, value)]
    return list(dict.fromkeys([*secrets, *(part for _, value in secrets for part in _secrets_inside(value))]))


def unmistakable(secrets: Iterable[Named]) -> list[Named]:
    """Less the stand-ins that local servers take, such as "ollama", since blanking a word spoils a record."""
    return [(name, value) for name, value in secrets if not re.fullmatch("[A-Za-z_-]{,11}|.{,5}", value)]


def _secrets_inside(value: str) -> Iterator[Named]:
    """The credentials in a URL, a connection string or the value of an Authorization header."""
    for url in _URL.findall(value):
        url = url.removeprefix("jdbc:")
        credentials = {pair for pair in named_credentials_in(url, in_path=False) if pair[0] != "user"}
        for name, text in sorted(credentials):
            # A lone user is a token over HTTP, as in a DSN. Elsewhere it is a name, as in ssh://git@.
            is_user = name == "token" and f"://{text}@" in url and origin(url) is None
            if (
                _SECRET_NAME.search(name.lower()) or name.lower().endswith(("sig", "signature"))
            ) and not is_user:
                yield name, text
    yield from (("password", text) for text in _PASSWORD_SETTING.findall(value))
    for scheme, token in _SCHEME_AND_TOKEN.findall(value):
        if scheme.lower() != "basic":
            yield "token", token
            continue
        with suppress(ValueError):
            _, password = base64.b64decode(token).decode().split(":", 1)
            yield from [("token", token), ("password", password)]


def _spellings_of(character: str) -> str:
    """A pattern. An answer is often JSON or a URL inside text, and each library escapes other characters."""
    if re.fullmatch("[A-Za-z0-9_.-]", character):
        return re.escape(character)
    units = character.encode("utf-16-be", "surrogatepass").hex(" ", -2).split()
    in_json = {json.dumps(character)[1:-1].replace("/", r"\/"), "".join(rf"\u{unit}" for unit in units)}
    in_url = {spell(character, safe="", errors="replace") for spell in (quote, quote_plus)}
    # JSON inside JSON has more backslashes.
    escapes = [re.escape(it).replace(r"\\", r"\\{1,3}") for it in sorted(in_json | in_url) if it != character]
    return f"(?:(?i:{'|'.join(escapes)})|{re.escape(character)})"


class Redactor:
    """Call it on a JSON value. It takes each secret with its name.

    A short value, such as `v=2`, is a secret only if its name says so. A value that also occurs in `public`,
    any JSON value, is no secret, and is left so that answers can still be judged.
    """

    def __init__(self, named_values: Iterable[Named] = (), public: Any = None) -> None:
        self._public = json.dumps([public, REDACTED], ensure_ascii=False, default=str)
        self._known: set[Named] = set()
        self._patterns: dict[str, str] = {}
        for name, value in named_values:
            self.add(name, value)

    @classmethod
    def for_address(cls, url: str, headers: Mapping[str, str], public: Any = None) -> Self:
        """For what comes back from an address that Town sends these headers to. Raises `InputError`."""
        url = normalise_url(url)
        return cls(sent_to(url, headers), [public, bare_url(url)])

    def add(self, name: str, value: str) -> None:
        """From now on, remove this value too, and any password or token inside it."""
        if (name, value) not in self._known:
            self._known.add((name, value))
            is_compound = name.lower().endswith(("authorization", "cookie", "headers"))
            words = re.findall(r"[ =]([^\s;,]{12,})", value) if is_compound else []
            # A webhook's token ends its path, which errors quote without the host.
            words += re.findall(r"^https?://[^/?#]+/(?:[^?#]*/)?([\w-]{16,})/?(?:[?#]|$)", value.strip())
            for named in [(name, value.strip()), *_secrets_inside(value), *((name, it) for it in words)]:
                self._add_spellings(*named)
            self.__dict__.pop("_secrets", None)

    def __bool__(self) -> bool:
        return bool(self._patterns)

    def __call__(self, value: Any) -> Any:
        return map_scalars(value, self._scalar) if self else value

    def text(self, text: str) -> str:
        return self._secrets.sub(REDACTED, text) if self else text

    def occurs_in(self, data: bytes) -> bool:
        """For JSON, which is far quicker to search than to walk."""
        return bool(self) and self._secrets.search(data.decode(errors="surrogateescape")) is not None

    def bytes(self, data: bytes) -> bytes:
        """For output and logs. Parse JSON first, since a number that is replaced needs quotes."""
        if not self:
            return data
        return self.text(data.decode(errors="surrogateescape")).encode(errors="surrogateescape")

    def _add_spellings(self, name: str, secret: str) -> None:
        if len(secret) >= _LONG_CHARACTERS_MIN:
            form = "{}"
        elif len(secret) >= _SHORT_CHARACTERS_MIN and _CREDENTIAL_NAME.search(name):
            form = _ALONE
        else:
            return
        if secret.lower() in _NO_SECRETS or re.search(form.format(re.escape(secret)), self._public):
            return
        self._patterns[secret] = form.format("".join(map(_spellings_of, secret)))

    @cached_property
    def _secrets(self) -> re.Pattern[str]:
        longest_first = sorted(self._patterns, key=len, reverse=True)
        return re.compile("|".join(self._patterns[secret] for secret in longest_first))

    def _scalar(self, value: Any) -> Any:
        if isinstance(value, str):
            return self.text(value)
        if isinstance(value, int | float) and str(value).removesuffix(".0") in self._patterns:
            return REDACTED
        return value


def sent_to(url: str, headers: Mapping[str, str]) -> set[Named]:
    """All that may authenticate a request. The user gave it for that purpose, so no name is doubted."""
    named = named_credentials_in(url) | set(headers.items())
    named |= {(name, word) for name, value in headers.items() for word in re.split("[ ;=]+", value)[1:]}
    parts = urlsplit(url)
    if parts.username or parts.password:
        pair = f"{unquote(parts.username or '')}:{unquote(parts.password or '')}"
        named.add(("authorization", base64.b64encode(pair.encode()).decode()))
    return named
