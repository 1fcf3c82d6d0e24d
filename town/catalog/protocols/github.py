"""The part of GitHub's REST API that reads a pull request: paging, redirects, rate limits and errors."""

from __future__ import annotations

import os
import re
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, TypeVar
from urllib.parse import quote, urljoin

import msgspec
import trio

from town.base import urls
from town.base.errors import CheckFailed, InputError
from town.base.http import HttpFailure, Reply, exchange
from town.base.text import excerpt
from town.version import __version__

if TYPE_CHECKING:
    import httpx2

T = TypeVar("T")

PUBLIC_API = "https://api.github.com"

# GitHub lists at most 3,000 files, 100 a page, and each comes with its patch.
_PAGES_MAX = 30
_REPLY_BYTES_MAX = 64 << 20
_REQUEST_TIMEOUT_S = 30
_RETRY_WAITS_S = (0.5, 2.0)
_RATE_LIMIT_WAITS_MAX = 3
_REDIRECTS_MAX = 3
_REPO = r"[A-Za-z0-9][\w-]*/(?!\.\.?(?:/|$))[\w.-]+"


@dataclass(frozen=True)
class GitHubSettings:
    api_url: str = PUBLIC_API
    token: str = field(default="", repr=False)
    proxy: str | None = field(default=None, repr=False)

    @classmethod
    def from_environment(cls, api_url: str | None = None) -> GitHubSettings:
        """Raises `InputError`."""
        url = urls.normalise_url(api_url or os.environ.get("GITHUB_API_URL") or PUBLIC_API).rstrip("/")
        token = (os.environ.get("GITHUB_TOKEN") or os.environ.get("GH_TOKEN") or "").strip()
        if url != urls.withhold_credentials(url):
            raise InputError("the API address may hold no credentials or query. Put a token in GITHUB_TOKEN.")
        scheme, host, _ = urls.origin(url) or ("", "", 0)
        if token and scheme == "http" and not urls.is_loopback(host):
            raise InputError(f"{url} is not encrypted, so Town will not send it your token. Use https://.")
        return cls(url, token, _proxy_for(host) if scheme == "https" else None)


def _proxy_for(host: str) -> str | None:
    """From HTTPS_PROXY and NO_PROXY, as `git` and `gh` read them. The proxy sees only a tunnel."""
    from urllib.request import getproxies, proxy_bypass

    proxy = getproxies().get("https")
    if not proxy or urls.is_loopback(host) or proxy_bypass(host):
        return None
    try:
        return urls.normalise_url(proxy if "://" in proxy else f"http://{proxy}")
    except InputError as error:
        raise InputError(f"HTTPS_PROXY: {error}") from None


class Commit(msgspec.Struct):
    sha: str


class Account(msgspec.Struct):
    login: str


class PullRequest(msgspec.Struct):
    title: str
    state: str
    head: Commit
    changed_files: int = 0
    merged: bool = False
    user: Account | None = None


class ChangedFile(msgspec.Struct):
    filename: str
    status: str


class Content(msgspec.Struct):
    type: str = "file"
    path: str | None = None
    size: int = 0
    encoding: str | None = None
    content: str | None = None


class Unavailable(CheckFailed):
    """GitHub did not give this one thing. It may still give others."""

    def __init__(self, seen: str, fix: str, status: int | None = None) -> None:
        super().__init__(f"asking GitHub's API, Town saw {seen}. {fix}")
        self.seen = seen
        self.status = status


def locate(typed: str, repo: str, settings: GitHubSettings) -> tuple[str, int]:
    """The repository and number meant by `220`, `#220`, `owner/name#220` or a pull request's address."""
    forms = rf"(?:(?:https?://)?([\w.:-]+)/({_REPO})/pull/|({_REPO})?#)?0*([1-9][0-9]{{0,9}})(?:[/?#].*)?"
    if not (found := re.fullmatch(forms, typed.strip(), re.ASCII)):
        shown = excerpt(urls.withhold_credentials(typed))
        raise InputError(f"{shown} is not a pull request. Give its number or its address.")
    host = (found[1] or "github.com").lower().removeprefix("www.")
    if host != "github.com" and settings.api_url == PUBLIC_API:
        raise InputError(f"{host} is not github.com. Give the address of its API with --api-url.")
    repo = found[2] or found[3] or re.sub(r"^(https://)?github\.com/|(\.git)?/?$", "", repo.strip())
    if not re.fullmatch(_REPO, repo, re.ASCII):
        shown = excerpt(urls.withhold_credentials(repo))
        raise InputError(f"{shown} is not a repository. Write it as OWNER/NAME.")
    return repo.lower(), int(found[4])


class GitHub:
    """One repository. Requests go one at a time, as GitHub asks, and only to the API's own origin."""

    def __init__(
        self, client: httpx2.AsyncClient, settings: GitHubSettings, repo: str, tell: Callable[[str], None]
    ) -> None:
        self._client = client
        self._settings = settings
        self._repo = repo
        self._tell = tell
        self._base = f"{settings.api_url}/repos/{repo}"

    async def pull_request(self, number: int) -> PullRequest:
        try:
            pull = _decode(await self._get(f"{self._base}/pulls/{number}"), PullRequest)
        except Unavailable as error:
            if error.status != 404:
                raise
            fix = "Check the number and --repo. A private repository needs a GITHUB_TOKEN that may read it."
            raise InputError(f"GitHub has no pull request {number} in {self._repo}. {fix}") from None
        if not re.fullmatch("[0-9a-f]{7,64}", pull.head.sha):
            raise Unavailable("a head commit that is not a hash", "Check --api-url.")
        return pull

    async def changed_files(self, number: int) -> list[ChangedFile]:
        files: list[ChangedFile] = []
        url = f"{self._base}/pulls/{number}/files?per_page=100"
        for _ in range(_PAGES_MAX):
            reply = await self._get(url)
            files += _decode(reply, list[ChangedFile])
            if not (link := re.search(r'<([^<>]*)>;\s*rel="next"', reply.headers.get("Link", ""))):
                break
            url = self._within_api(url, link[1])
        return files

    async def content(self, path: str, commit: str) -> Content:
        # In this media type a file over 1 MB is described, not refused.
        url = f"{self._base}/contents/{quote(path)}?ref={commit}"
        return _decode(await self._get(url, "application/vnd.github.object+json"), Content)

    async def _get(self, url: str, accept: str = "application/vnd.github+json") -> Reply:
        for _ in range(_REDIRECTS_MAX + 1):
            reply = await self._patiently(url, accept)
            if reply.status not in (301, 302, 307, 308):
                break
            url = self._within_api(url, reply.headers.get("Location", ""))
        if reply.status == 401:
            raise InputError("GitHub refused the credentials (HTTP 401). Set GITHUB_TOKEN to a valid token.")
        if reply.status != 200:
            fix = "Check that GITHUB_TOKEN may read this repository." if reply.status == 403 else "Try later."
            raise Unavailable(f"HTTP {reply.status}", fix, reply.status)
        return reply

    async def _patiently(self, url: str, accept: str) -> Reply:
        """Wait out a rate limit if the caller's deadline allows it."""
        waits = 0
        while (wait_s := _rate_limit_wait_s(reply := await self._retrying(url, accept), waits)) is not None:
            if (
                waits == _RATE_LIMIT_WAITS_MAX
                or trio.current_time() + wait_s > trio.current_effective_deadline()
            ):
                fix = "allow a longer --timeout" if self._settings.token else "set GITHUB_TOKEN to raise it"
                raise CheckFailed(f"GitHub's rate limit is reached. Try again in {wait_s:,.0f} s, or {fix}.")
            self._tell(f"GitHub's rate limit is reached; waiting {wait_s:,.0f} s.")
            await trio.sleep(wait_s)
            waits += 1
        return reply

    async def _retrying(self, url: str, accept: str) -> Reply:
        headers = {
            "Accept": accept,
            "User-Agent": f"town/{__version__}",
            "X-GitHub-Api-Version": "2022-11-28",
        }
        if self._settings.token:
            headers["Authorization"] = f"Bearer {self._settings.token}"
        waits_s = list(_RETRY_WAITS_S)
        while True:
            try:
                reply = await exchange(
                    self._client,
                    "GET",
                    url,
                    headers=headers,
                    timeout_s=_REQUEST_TIMEOUT_S,
                    bytes_max=_REPLY_BYTES_MAX,
                )
                if reply.status < 500 or not waits_s:
                    return reply
            except HttpFailure as failure:
                if not waits_s or failure.category not in ("timeout", "transport_error"):
                    raise Unavailable(str(failure), "Check the network and --api-url.") from None
            await trio.sleep(waits_s.pop(0))

    def _within_api(self, url: str, location: str) -> str:
        try:
            target = urljoin(url, location)
        except ValueError:
            target = ""
        if urls.origin(target) != urls.origin(self._base):
            raise Unavailable("a link to another server, which it does not follow", "Check --api-url.")
        return target


def _rate_limit_wait_s(reply: Reply, waits_so_far: int) -> float | None:
    """How long GitHub's documentation says to wait, or None if this is no rate limit."""
    if reply.status not in (403, 429):
        return None
    retry_after, reset = reply.headers.get("Retry-After", ""), reply.headers.get("X-RateLimit-Reset", "")
    if retry_after.isdecimal():
        return float(retry_after)
    if reply.headers.get("X-RateLimit-Remaining") == "0" and reset.isdecimal():
        return max(float(reset) - time.time(), 0) + 1
    return 60.0 * 2.0**waits_so_far if reply.status == 429 or b"rate limit" in reply.body.lower() else None


def _decode(reply: Reply, shape: type[T]) -> T:
    try:
        return msgspec.convert(reply.json(), shape)
    except (HttpFailure, msgspec.ValidationError):
        raise Unavailable("an answer that is not GitHub's", "Check --api-url.") from None
