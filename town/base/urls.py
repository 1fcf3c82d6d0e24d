"""Addresses as users type them, and as they may be shown or recorded."""

import hashlib
import ipaddress
import re
from urllib.parse import unquote, unquote_plus, urlsplit

from town.base.errors import InputError
from town.base.text import REDACTED, excerpt

_DEFAULT_PORTS = {"http": 80, "https": 443}
_SCHEME = re.compile(r"[A-Za-z][A-Za-z0-9+.-]*://")
_URL_IN_TEXT = re.compile(r"\b(?:https?|wss?)://[^\s\"'<>]+", re.IGNORECASE)
_LONG_SEGMENT = re.compile(r"(?<=/)[^/]{16,}")


def normalise_url(typed: str) -> str:
    """An absolute HTTP URL with no fragment. Credentials and the query are kept. Raises `InputError`.

    With no scheme, a local address gets `http`. Any other gets `https`, since a guess must not send a key
    across the internet in the clear.
    """
    text = typed.strip()
    has_scheme = _SCHEME.match(text)
    try:
        parts = urlsplit(text if has_scheme else f"//{text}")
        host, port = parts.hostname, parts.port
        (host or "").encode("idna")
    except ValueError:
        raise _refusal(text, "its host or port cannot be read") from None
    if has_scheme and parts.scheme not in _DEFAULT_PORTS:
        raise _refusal(text, "it must start with http:// or https://")
    if not host or host in _DEFAULT_PORTS or port == 0 or not text.isprintable() or " " in text:
        raise _refusal(text, "it needs a host, and may hold no spaces")
    plain = port != 443 and _is_local(host)
    userinfo, at, address = parts.netloc.rpartition("@")
    if userinfo != _split(text)[1]:
        raise _refusal(text, "its password is ambiguous until each @ / ? # in it is percent-encoded")
    scheme = parts.scheme or ("http" if plain else "https")
    return parts._replace(scheme=scheme, netloc=userinfo + at + address.lower(), fragment="").geturl()


def origin(url: str) -> tuple[str, str, int] | None:
    """Scheme, host and port, or None if `url` is not an absolute HTTP URL."""
    try:
        parts = urlsplit(url)
        if parts.scheme in _DEFAULT_PORTS and parts.hostname:
            return parts.scheme, parts.hostname, parts.port or _DEFAULT_PORTS[parts.scheme]
    except ValueError:
        pass
    return None


def same_origin(one: str, other: str) -> bool:
    """`localhost` counts as the loopback addresses that it resolves to."""
    first, second = origin(one), origin(other)
    if first is None or second is None:
        return False
    hosts = {first[1], second[1]}
    return first[::2] == second[::2] and (len(hosts) == 1 or hosts <= {"localhost", "127.0.0.1", "::1"})


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def _is_local(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_private
    except ValueError:
        return "." not in host or host.endswith((".localhost", ".local", ".internal"))


def withhold_credentials(url: str, *, keep_path: bool = False) -> str:
    """The URL without its user, password, fragment, query values or path tokens. Takes malformed ones too."""
    scheme, userinfo, address, query, fragment = _split(url)
    address = address if keep_path else _without_tokens(address)
    pairs = (pair.partition("=") for pair in query.split("&") if pair)
    hidden = "&".join(f"{name}={REDACTED}" if value else REDACTED for name, _, value in pairs)
    return "".join(
        [scheme, userinfo and f"{REDACTED}@", address, hidden and f"?{hidden}", fragment and f"#{REDACTED}"]
    )


def bare_url(url: str) -> str:
    """Scheme, host and path alone: still a URL, with none of what `withhold_credentials` hides."""
    scheme, _, address, _, _ = _split(url)
    return scheme + _without_tokens(address)


def withhold_in_text(text: str) -> str:
    """`withhold_credentials` for each URL in a label. Paths stay, since a label may link to a commit."""
    return _URL_IN_TEXT.sub(lambda found: withhold_credentials(found[0], keep_path=True), text)


def named_credentials_in(url: str, *, in_path: bool = True) -> set[tuple[str, str]]:
    """What `withhold_credentials` hides, as typed and as a server would decode it."""
    _, userinfo, address, query, fragment = _split(url)
    user, _, password = userinfo.partition(":")
    pairs = (pair.partition("=") for pair in query.split("&"))
    typed = [("user" if password else "token", user), ("password", password), ("fragment", fragment)]
    typed += [(name, value) if value else ("", name) for name, _, value in pairs]
    typed += [("token", part) for part in _LONG_SEGMENT.findall(address) if in_path and _is_token(part)]
    return {(name, spell(text)) for name, text in typed if text for spell in (str, unquote, unquote_plus)}


def _without_tokens(address: str) -> str:
    """A token gives way to a short digest, so that two endpoints which differ only there stay apart."""

    def hide(found: re.Match[str]) -> str:
        tag = hashlib.sha256(found[0].encode(errors="replace")).hexdigest()[:6]
        return f"redacted-{tag}" if _is_token(found[0]) else found[0]

    return _LONG_SEGMENT.sub(hide, address)


def _is_token(segment: str) -> bool:
    """True of UUIDs and generated keys; false of names such as `a2a-quote-agent-v2`."""
    is_uuid = re.search("[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}", segment, re.IGNORECASE)
    return bool(is_uuid) or any(
        len(re.findall("(?=[0-9][A-Za-z]|[A-Za-z][0-9]|[A-Z][a-z][A-Z]|[A-Z]{2}[a-z])", run)) >= 4
        for run in re.findall("[A-Za-z0-9]{12,}", segment.replace("a2a", "aaa"))
    )


def _split(url: str) -> tuple[str, str, str, str, str]:
    """Scheme, userinfo, host and path, query, fragment. `urlsplit` would refuse some that hold secrets."""
    scheme = found[0] if (found := _SCHEME.match(url)) else ""
    rest = url.removeprefix(scheme)
    authority = re.split("[/?#]", rest, maxsplit=1)[0]
    # A colon that no port follows begins a password, which may run on past an unescaped `/`, `?` or `#`.
    has_password = not re.fullmatch(r"(\[.*\]|[^:]*)(:[0-9]*)?", authority)
    userinfo = (rest if has_password else authority).rpartition("@")[0]
    rest, _, fragment = rest.removeprefix(f"{userinfo}@").partition("#")
    address, _, query = rest.partition("?")
    return scheme, userinfo, address, query, fragment


def _refusal(text: str, problem: str) -> InputError:
    shown = excerpt(withhold_credentials(text))
    return InputError(f"{shown} is not a usable URL: {problem}. Write it like http://127.0.0.1:8940.")
