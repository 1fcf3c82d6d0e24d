"""The one policy for Town's outgoing HTTP."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import httpx2


def new_client() -> httpx2.AsyncClient:
    """A client with no redirects, ambient proxy, compression or retries.

    It has no per-phase timeouts either: callers put one total deadline around each exchange.
    """
    import httpx2

    return httpx2.AsyncClient(trust_env=False, timeout=None, headers={"Accept-Encoding": "identity"})
