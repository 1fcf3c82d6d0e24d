"""Reading a caller's bearer token, whichever framework parsed the request."""

from typing import Protocol


class _Headers(Protocol):
    def get(self, name: str, /) -> str | None: ...


def bearer_in(headers: _Headers) -> str:
    """Empty if there is none."""
    scheme, _, token = (headers.get("Authorization") or "").partition(" ")
    return token.strip() if scheme.lower() == "bearer" else ""
