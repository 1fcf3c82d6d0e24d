"""Reading a caller's bearer token, whichever framework parsed the request."""

from typing import Protocol


class _Headers(Protocol):
    def get(self, name: str, /) -> str | None: ...


def bearer_in(headers: _Headers) -> str:
    """Empty if there is none."""
    return bearer_of(headers.get("Authorization") or "")


def bearer_of(authorization: str) -> str:
    scheme, _, token = authorization.partition(" ")
    return token.strip() if scheme.lower() == "bearer" else ""
