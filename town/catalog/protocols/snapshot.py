"""From a pull request to an entry in the catalog of protocols."""

import re
import shlex
from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path

import trio
from msgspec import Struct

from protocol.canonical import fingerprint
from protocol.records import Stage
from town.base.errors import CheckFailed
from town.base.http import new_client
from town.base.text import counted
from town.catalog.checks import check, on_record, secret_check, some
from town.catalog.entries import Entries, Entry, Pinned, digests_of
from town.catalog.plugin_text import scenario_using
from town.catalog.protocols.classify import Kind, classify
from town.catalog.protocols.download import download
from town.catalog.protocols.github import GitHub, GitHubSettings, PullRequest, locate
from town.catalog.secret_scan import Redactor, find_secrets

DEFAULT_REPO = "projnanda/nandatown"
FILES_FOLDER = "files"

_UPSTREAM_IMPORT = re.compile(rb"^(from|import) (nandatown|nest_core)\b", re.MULTILINE)
_KEEP_PYTEST_OUT = (
    f'# Untrusted code: a bare `pytest` must not run it.\ncollect_ignore = ["{FILES_FOLDER}"]\n'
)


class File(Struct, frozen=True):
    path: str
    kind: Kind
    layer: str | None
    plugin_id: str | None
    needs_porting: bool
    """It is a plugin for NANDA Town's API, which Town cannot load."""


class Skipped(Struct, frozen=True):
    path: str
    reason: str


class Contribution(Entry, frozen=True, kw_only=True):
    """Its fingerprint is that of the map from each kept path to the digest of its bytes."""

    status: str = "imported-untrusted"
    repo: str
    number: int
    title: str
    author: str
    state: str
    head: str
    files: list[File]
    skipped: list[Skipped]

    @property
    def contents(self) -> str:
        kinds = Counter(file.kind + (f" ({file.layer})" if file.layer else "") for file in self.files)
        return ", ".join(f"{count} {kind}" for kind, count in kinds.items()) or "nothing"

    def commands(self, folder: Path) -> Iterator[str]:
        """The commands that would run its code."""
        for file in self.files:
            path = str(folder / FILES_FOLDER / file.path)
            if file.layer and file.plugin_id and not file.needs_porting:
                swap = f"{file.layer}={file.plugin_id}"
                yield shlex.join(
                    ["town", "run", scenario_using(file.layer), "--plugin", path, "--layer", swap]
                )
            elif file.kind == "scenario":
                yield shlex.join(["town", "run", path])

    def describe(self, folder: Path) -> list[str]:
        """What a reviewer reads after the checks."""
        commands = [f"  {command}" for command in self.commands(folder)]
        return [
            f"{self.repo}#{self.number} by {self.author} ({self.state}): {self.title}",
            *(
                f"  {file.kind:8}  {file.path}{f' ({file.layer})' if file.layer else ''}"
                for file in self.files
            ),
            *(
                f"  to port   {file.path} uses NANDA Town's API; see town new plugin"
                for file in self.files
                if file.needs_porting
            ),
            *(f"  skipped   {file.path}: {file.reason}" for file in self.skipped),
            *(
                ["", "Read the files first. These run them with your privileges:", *commands]
                if commands
                else []
            ),
            "",
            f"Status: {self.status}",
            f"Commit: {self.head}",
        ]


def protocols(folder: Path) -> Entries[Contribution]:
    return Entries(folder, Contribution, "protocol")


async def import_pr(
    pull_request: str,
    out: Path,
    settings: GitHubSettings,
    *,
    repo: str | None = None,
    timeout_s: float = 120,
    tell: Callable[[str], None] = lambda _: None,
) -> Pinned[Contribution]:
    """Pin a pull request, given by number or address, under `out`. `tell` gets lines of progress.

    Raises `InputError`, or `CheckFailed` if GitHub fails. Failure or cancellation writes nothing.
    """
    repo, number = locate(pull_request, repo or DEFAULT_REPO, settings)
    with trio.move_on_after(timeout_s) as deadline:
        async with new_client(https_proxy=settings.proxy) as client:
            github = GitHub(client, settings, repo, tell)
            pull = await github.pull_request(number)
            changed = await github.changed_files(number)
            # The list is of whichever commit is newest, and cannot be asked for by hash.
            if (await github.pull_request(number)).head != pull.head:
                raise CheckFailed("the pull request got a new commit while it was being read. Try again.")
            kept, skipped = await download(github, changed, pull.head.sha, tell)
    if deadline.cancelled_caught:
        raise CheckFailed(f"GitHub did not finish answering in {timeout_s:g} s. Allow a longer --timeout.")
    unlisted = max(pull.changed_files - len(changed), 0)
    return _pin(out, repo, number, pull, kept, skipped, unlisted)


def _pin(
    out: Path,
    repo: str,
    number: int,
    pull: PullRequest,
    kept: dict[str, bytes],
    skipped: list[tuple[str, str]],
    unlisted: int,
) -> Pinned[Contribution]:
    secrets = {path: find_secrets(data) for path, data in kept.items()}
    redact = Redactor([secret for found in secrets.values() for secret in found])
    for path in [path for path in kept if redact(path) != path]:
        del kept[path], secrets[path]
        skipped.append((path, "a likely secret in its name"))
    readings = {path: classify(path, data) for path, data in kept.items()}
    files = [
        File(
            path,
            each.kind,
            each.layer,
            each.plugin_id and redact(each.plugin_id),
            each.kind == "plugin" and _UPSTREAM_IMPORT.search(kept[path]) is not None,
        )
        for path, each in readings.items()
    ]
    left_out = [Skipped(redact.line(path), reason) for path, reason in skipped]
    checks = [
        _files_check(len(kept), left_out, unlisted),
        _contribution_check(files),
        _syntax_check({path: each.problem for path, each in readings.items()}),
        _tests_check(files),
        secret_check(secrets),
    ]
    release = fingerprint(digests_of(kept))
    identity = fingerprint([repo, number, pull.head.sha, release]).removeprefix("sha256:")[:8]
    stored = {f"{FILES_FOLDER}/{path}": data for path, data in kept.items()}
    contribution = Contribution(
        name=f"pr-{number}-{identity}",
        fingerprint=release,
        checks=on_record(checks, observer="town-import", subject=release),
        digests=digests_of(stored),
        repo=repo,
        number=number,
        title=redact.line(pull.title),
        author=redact.line(pull.user.login) if pull.user else "a deleted account",
        state="merged" if pull.merged else redact.line(pull.state),
        head=pull.head.sha,
        files=files,
        skipped=left_out,
    )
    private = [f"{FILES_FOLDER}/{path}" for path, found in secrets.items() if found]
    return protocols(out).pin(
        contribution, stored | {"conftest.py": _KEEP_PYTEST_OUT.encode()}, private=private
    )


def _files_check(kept: int, skipped: list[Skipped], unlisted: int) -> Stage:
    if kept and not skipped and not unlisted:
        return check("files", "passed", f"Kept {counted(kept, 'file')}, and skipped none.")
    note = f"A partial snapshot: kept {kept:,} of {counted(kept + len(skipped) + unlisted, 'changed file')}."
    if unlisted:
        note += f" GitHub did not list {unlisted:,} of them."
    return check("files", "not_enough_evidence", note, (file.path for file in skipped))


def _contribution_check(files: list[File]) -> Stage:
    if found := [file.path for file in files if file.kind in ("plugin", "scenario", "skill")]:
        return check("contribution_found", "passed", f"Found {some(found)}.", found)
    return check("contribution_found", "not_enough_evidence", "No file is a plugin, a scenario or a skill.")


def _syntax_check(problems: dict[str, str | None]) -> Stage:
    if broken := {path: problem for path, problem in problems.items() if problem}:
        listed = some([f"{path} is {problem}" for path, problem in broken.items()])
        return check("syntax", "failed", f"Parsing found that {listed}.", broken)
    if not problems:
        return check("syntax", "not_tested", "There was no file to parse.")
    return check("syntax", "passed", "No Python file, scenario or skill fails to parse. None was run.")


def _tests_check(files: list[File]) -> Stage:
    if tests := [file.path for file in files if file.kind == "test"]:
        return check("tests_included", "passed", f"Found, but did not run, {some(tests)}.", tests)
    return check("tests_included", "not_enough_evidence", "No file is a test.")
