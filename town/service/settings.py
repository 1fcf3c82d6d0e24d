"""Everything that an operator can set on a daemon."""

import os
import re
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import urlsplit

from protocol.tasks import TIMEOUT_S_MAX
from town.base.errors import InputError
from town.base.urls import is_loopback
from town.service.connection import HEARTBEAT_S
from town.service.payments.terms import Terms
from town.tasks.limits import SpendLimits, TenantLimits

ADMIN_TOKEN_CHARACTERS_MIN = 16
_ORIGIN = re.compile(r"https?://[\w.:\[\]-]+/?", re.IGNORECASE)


def given_admin_token() -> str:
    return os.environ.get("TOWN_ADMIN_TOKEN", "").strip()


@dataclass(frozen=True)
class OidcSettings:
    issuer: str
    audience: str
    role_claim: str = "roles"


@dataclass(frozen=True)
class Settings:
    """Raises `InputError` for settings that are unsafe, or that make no sense together."""

    host: str = "127.0.0.1"
    port: int = 0
    store: str | None = None
    heartbeat_s: float = HEARTBEAT_S
    allowed_hosts: tuple[str, ...] = ()
    allowed_origins: tuple[str, ...] = ()
    public_url: str | None = None
    tls_cert: Path | None = None
    tls_key: Path | None = None
    tls_client_ca: Path | None = None
    allow_plain_http: bool = False
    admin_token: str = field(default_factory=given_admin_token, repr=False)
    """If empty, it is read from a file under `TOWN_HOME`, which is made on first use."""
    metrics_token: str = field(
        default_factory=lambda: os.environ.get("TOWN_METRICS_TOKEN", "").strip(), repr=False
    )
    drain_delay_s: float = 0.0
    drain_timeout_s: float | None = None
    """If not set, as long as a task may run."""
    oidc: OidcSettings | None = None
    model: str | None = None
    fetch_folder: Path | None = None
    fetch_origins: tuple[str, ...] = ()
    fetch_plugin: str | None = None
    fetch_ttl_s: float | None = None
    open_pools: bool = False
    workers: int | None = None
    limits: TenantLimits = field(default_factory=TenantLimits)
    spend: SpendLimits = field(default_factory=SpendLimits)
    payments: Terms | None = None

    def __post_init__(self) -> None:
        strong = len(self.admin_token) >= ADMIN_TOKEN_CHARACTERS_MIN
        if not (is_loopback(self.host) or strong or (self.oidc and not self.admin_token)):
            raise InputError(
                f"--host {self.host} reaches beyond this machine, so credentials must be set first. Put a "
                f"random secret of at least {ADMIN_TOKEN_CHARACTERS_MIN} characters in TOWN_ADMIN_TOKEN."
            )
        if not (is_loopback(self.host) or self.tls_cert or self.allow_plain_http):
            raise InputError(
                f"--host {self.host} would carry keys across the network in the clear. Give --tls-cert, "
                "or --allow-plain-http if a TLS proxy or a private network protects this port."
            )
        if not all(map(_ORIGIN.fullmatch, self.allowed_origins)):
            raise InputError(
                "--allow-origin takes one page's scheme and host, as in https://app.example.com."
            )
        if not self.tls_cert and (self.tls_key or self.tls_client_ca):
            raise InputError("--tls-key and --tls-client-ca need --tls-cert.")
        if self.oidc and not self.oidc.audience:
            raise InputError("--oidc-issuer needs --oidc-audience, or a token for any other app would do.")
        if self.oidc and not is_protected(self.oidc.issuer):
            raise InputError("--oidc-issuer must be an https:// address, exactly as tokens spell their iss.")
        if self.payments and not is_protected(self.payments.facilitator_url):
            raise InputError("--x402-facilitator-url must be an https:// address, or http:// on loopback.")
        if max(self.limits.task_timeout_s, self.limits.task_timeout_s_max) > TIMEOUT_S_MAX:
            raise InputError(f"a task's timeout can be at most {TIMEOUT_S_MAX:g} seconds.")
        spend = self.spend
        if (spend.key_cap, spend.total_cap) != (None, None) and not (
            spend.input_price and spend.output_price
        ):
            raise InputError("a spend cap needs the model's prices. Give --input-price and --output-price.")


def is_protected(url: str) -> bool:
    """Whether nobody on the way can alter what comes from this address."""
    with suppress(ValueError):
        parts = urlsplit(url)
        return parts.scheme == "https" or (parts.scheme == "http" and is_loopback(parts.hostname or ""))
    return False
