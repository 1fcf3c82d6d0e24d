"""Admins and auditors who sign in through an OpenID Connect provider."""

import logging
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import TYPE_CHECKING, Any

import jwt
import trio

from protocol.access import Principal
from protocol.refusals import Refused
from town.base import http
from town.service.settings import OidcSettings, is_protected

if TYPE_CHECKING:
    import httpx2

KEYS_FRESH_S = 300.0
REFETCH_GAP_S = 5.0
"""However many tokens name a key that is not known, the provider is asked no more often than this."""

_ALGORITHMS = ("RS256", "RS384", "RS512", "PS256", "PS384", "PS512", "ES256", "ES384", "ES512", "EdDSA")
_CLOCK_SKEW_S = 10
_FETCH_TIMEOUT_S = 5.0
_PROBLEMS: dict[type[Exception], str] = {
    jwt.ExpiredSignatureError: "has expired",
    jwt.ImmatureSignatureError: "is not valid yet",
    jwt.InvalidAudienceError: "is meant for another audience",
    jwt.InvalidIssuerError: "is from another issuer",
    jwt.InvalidSignatureError: "does not match its signature",
}

logger = logging.getLogger("town.service")


class Oidc:
    def __init__(self, settings: OidcSettings, client: "httpx2.AsyncClient") -> None:
        self._settings, self._client = settings, client
        self._keys: list[dict[str, Any]] = []
        self._fetched_at = self._tried_at = float("-inf")
        self._fetching = trio.Lock()

    async def read(self, token: str) -> Principal:
        """Raises `Refused`. Its text never quotes the token."""
        settings = self._settings
        try:
            header = jwt.get_unverified_header(token.encode(errors="replace"))
            if (algorithm := header.get("alg")) not in _ALGORITHMS:
                raise _bad_token("is unsigned, or not signed with a public key")
            claims = jwt.decode(
                token,
                jwt.PyJWK(await self._key(header.get("kid"), algorithm), algorithm),
                [algorithm],
                {"require": ["exp", "iss", "aud", "sub"]},
                audience=settings.audience,
                issuer=settings.issuer,
                leeway=_CLOCK_SKEW_S,
            )
        except jwt.MissingRequiredClaimError as error:
            raise _bad_token(f"has no {error.claim} claim") from None
        except jwt.PyJWTError as error:
            raise _bad_token(_PROBLEMS.get(type(error), "is not a JWT that can be checked")) from None
        identity, roles = f"oidc:{claims['sub']}", _roles(claims, settings.role_claim)
        if "admin" in roles:
            return Principal(identity, "admin")
        if "auditor" in roles:
            return Principal(identity, "auditor")
        raise Refused(
            "forbidden", f"The token's {settings.role_claim} claim names neither admin nor auditor."
        )

    async def _key(self, key_id: str | None, algorithm: str) -> dict[str, Any]:
        def find() -> dict[str, Any] | None:
            fresh = self._keys if trio.current_time() < self._fetched_at + KEYS_FRESH_S else []
            usable = (key for key in fresh if key.get("alg", algorithm) == algorithm)
            return next((key for key in usable if key_id in (None, key.get("kid"))), None)

        if find() is None:
            async with self._fetching:
                if trio.current_time() >= self._tried_at + REFETCH_GAP_S:
                    await self._fetch_keys()
        if (key := find()) is not None:
            return key
        if self._fetched_at < self._tried_at:
            raise Refused("unavailable", "The identity provider's keys cannot be fetched.")
        raise _bad_token("is signed with a key that the provider does not list")

    async def _fetch_keys(self) -> None:
        issuer = self._settings.issuer
        try:
            discovery = await self._get(f"{issuer.rstrip('/')}/.well-known/openid-configuration")
            url = discovery.get("jwks_uri")
            if discovery.get("issuer") != issuer or not (isinstance(url, str) and is_protected(url)):
                raise http.HttpFailure("invalid_json", "another issuer, or no https jwks_uri", "")
            listed = (await self._get(url)).get("keys")
        except http.HttpFailure as failure:
            logger.warning("cannot fetch the OIDC provider's keys: Town saw %s", failure)
            self._tried_at = trio.current_time()
            return
        keys = [key for key in listed if isinstance(key, dict)] if isinstance(listed, list) else []
        self._keys = [key for key in keys if key.get("use", "sig") == "sig"]
        self._fetched_at = self._tried_at = trio.current_time()

    async def _get(self, url: str) -> dict[str, Any]:
        reply = await http.exchange(self._client, "GET", url, timeout_s=_FETCH_TIMEOUT_S)
        return reply.require_success().json_object()


@asynccontextmanager
async def open_oidc(settings: OidcSettings) -> AsyncIterator[Oidc]:
    async with http.new_client() as client:
        yield Oidc(settings, client)


def _bad_token(problem: str) -> Refused:
    return Refused("unauthorized", f"The token {problem}.")


def _roles(claims: dict[str, Any], name: str) -> list[Any]:
    """The claim of that name, or else the one at that dotted path."""
    value: Any = claims
    for step in [name] if name in claims else name.split("."):
        value = value.get(step) if isinstance(value, dict) else None
    return value if isinstance(value, list) else [value]
