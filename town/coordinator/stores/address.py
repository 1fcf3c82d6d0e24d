"""What `--store` takes: the path of a SQLite file, or a server's URL with Town's options in its query."""

import math
import os
import re
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import parse_qsl, unquote, urlencode, urlsplit

from town.base.errors import InputError
from town.base.places import home
from town.base.text import REDACTED

TIMEOUT_S = 10.0

_KINDS = {"postgresql": "postgres", "postgres": "postgres", "redis": "redis", "rediss": "redis"}
# A mistyped URL must not become the name of a file, with its password in it.
_MEANT_AS_URL = re.compile(r"://|^(postgres(ql)?|rediss?):|\bpassword=", re.IGNORECASE)
_AROUND_THE_HOSTS = re.compile(r"(\w+://(?:[^/?]*@)?)([^/?]*)(.*)", re.DOTALL)
_FORMS = "Give a SQLite file's path, postgresql://USER@HOST:PORT/DATABASE or redis://HOST:PORT/NUMBER."


@dataclass(frozen=True)
class Address:
    kind: str
    """The driver, and the extra that installs it."""
    shown: str
    """Safe to print."""
    target: str = field(repr=False)
    """A path, or the URL without Town's options."""
    password: str | None = field(default=None, repr=False)
    secrets: tuple[str, ...] = field(default=(), repr=False)
    namespace: str = "town"
    timeout_s: float = TIMEOUT_S
    allow_data_loss: bool = False

    def target_of_each_host(self) -> list[str]:
        """A PostgreSQL URL may name a primary and its standbys, with commas between them."""
        return _split_hosts(self.target)

    def withhold(self, text: str) -> str:
        for secret in self.secrets:
            text = re.sub(rf"(?<!\w){re.escape(secret)}(?!\w)", REDACTED, text)
        return text


def parse_address(typed: str | None) -> Address:
    """Nothing means the SQLite file under `TOWN_HOME`. Raises `InputError`, which repeats no URL."""
    text = (typed or "").strip()
    if not _MEANT_AS_URL.search(text):
        path = str(Path(text).expanduser() if text else home() / "town.db")
        return Address("sqlite", path, path)
    try:
        return _parse_url(text)
    except ValueError:
        raise InputError(
            f"The store's URL cannot be read. Percent-encode each @ / ? # in its password. {_FORMS}"
        ) from None


def _parse_url(text: str) -> Address:
    # SQLAlchemy's URLs name a driver, as in postgresql+psycopg2://. Town brings its own.
    urls = [urlsplit(each) for each in _split_hosts(re.sub(r"^(postgresql)\+\w+:", r"\1:", text))]
    url = urls[0]
    if url.scheme not in _KINDS or "://" not in text:
        raise InputError(f"The store is of no kind that Town knows. {_FORMS}")
    if (
        0 in [each.port for each in urls]
        or "#" in text
        or "@" in url.path + url.query
        or url.netloc.count("@") > 1
    ):
        raise ValueError
    if _KINDS[url.scheme] == "redis" and len(urls) > 1:
        raise InputError("A Redis URL takes one host. Give the address that leads to the current primary.")
    query = dict(parse_qsl(url.query, keep_blank_values=True))
    namespace = query.pop("namespace", "town")
    timeout_s = _seconds(query.pop("timeout", str(TIMEOUT_S)))
    allow_data_loss = query.pop("allow_data_loss", "false").lower()
    if not re.fullmatch("[a-z_][a-z0-9_]{0,47}", namespace):
        raise InputError("The store's namespace takes up to 48 of a-z, 0-9 and _, and no digit first.")
    if allow_data_loss not in ("true", "false"):
        raise InputError("The store's allow_data_loss takes true or false.")
    if _KINDS[url.scheme] == "redis" and not re.fullmatch("/?[0-9]*", url.path):
        raise InputError("A Redis URL ends in the number of a database, as in redis://HOST:PORT/0.")
    password = unquote(url.password or "") or query.get("password") or os.environ.get("TOWN_STORE_PASSWORD")
    secrets = {url.password, password, unquote(url.username or ""), *(each.hostname for each in urls)}
    secrets |= {query.get("sslpassword"), query.get("ssl_password")}
    user, hosts = "".join(url.netloc.rpartition("@")[:2]), ",".join(it.netloc.split("@")[-1] for it in urls)
    return Address(
        _KINDS[url.scheme],
        f"{url.scheme}://{hosts}{url.path}",
        f"{url.scheme}://{user}{hosts}{url.path}?{urlencode(query)}".removesuffix("?"),
        password,
        tuple(sorted(filter(None, secrets), key=len, reverse=True)),
        namespace,
        timeout_s,
        allow_data_loss == "true",
    )


def _split_hosts(url: str) -> list[str]:
    if not (parts := _AROUND_THE_HOSTS.fullmatch(url)):
        return [url]
    return [f"{parts[1]}{host}{parts[3]}" for host in parts[2].split(",")]


def _seconds(text: str) -> float:
    if not (re.fullmatch(r"[0-9]*\.?[0-9]+", text) and 0 < float(text) < math.inf):
        raise InputError("The store's timeout takes a positive number of seconds.")
    return float(text)
