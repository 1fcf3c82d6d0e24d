"""Programs, facts and cases that a user has in files, read and run in a sandbox of their own."""

from __future__ import annotations

from contextlib import AbstractAsyncContextManager
from pathlib import Path
from time import monotonic
from typing import Any

from protocol.atl import AtlError, Result
from protocol.atl.cases import Case, difference
from town.base.errors import InputError
from town.base.files import read_limited
from town.base.json_values import JsonError, parse_json
from town.base.shapes import ShapeError, fit, format_path
from town.tasks.sandbox.fetchers import table_fetcher
from town.tasks.sandbox.messages import NULL
from town.tasks.sandbox.pool import CALL_BYTES_MAX, Checked, open_sandbox
from town.tasks.sandbox.run import FETCHED_BYTES_MAX, Fetch, SandboxResult
from town.tasks.sandbox.state import AgentState


def read_source(path: Path) -> str:
    """Every reader here raises `InputError`."""
    try:
        return read_limited(path, CALL_BYTES_MAX).decode()
    except UnicodeError:
        raise InputError(f"{path}: the file is not UTF-8 text. Save it as UTF-8.") from None


def read_arguments(text: str) -> list[Any]:
    args: list[Any] = _json(text, "--args", list, """an array, as in '["Acme Corp", 2]'""")
    return args


def read_facts(path: Path) -> dict[str, Any]:
    data = read_limited(path, FETCHED_BYTES_MAX)
    facts: dict[str, Any] = _json(data, path, dict, "an object that maps each uri to its value")
    return facts


def read_case_file(path: Path) -> list[Case]:
    listed = _json(read_limited(path, FETCHED_BYTES_MAX), path, list, "an array of cases")
    if not listed:
        raise InputError(f"{path}: there are no cases, so nothing would be tested.")
    try:
        return fit(listed, list[Case])
    except ShapeError as error:
        raise InputError(f"{path}: {format_path(error.path)}: {error}") from None


async def run_source(
    source: str, fn: str, args: list[Any], fetcher: AbstractAsyncContextManager[Fetch], timeout_s: float
) -> SandboxResult:
    """The outcome on a new agent."""
    async with fetcher as fetch, open_sandbox(fetch, workers=1) as sandbox:
        began_s = monotonic()
        try:
            await sandbox.check(source, timeout_s=timeout_s)
        except AtlError as error:
            return SandboxResult(NULL, None, error, [], None, 0)
        return await sandbox.run(
            AgentState.new(), fn, args, source=source, timeout_s=timeout_s, since_s=began_s
        )


async def check_source(source: str, timeout_s: float) -> Checked:
    """Raises `AtlError`."""
    async with open_sandbox(workers=1) as sandbox:
        return await sandbox.check(source, timeout_s=timeout_s)


async def run_cases(cases: list[Case], timeout_s: float) -> list[tuple[str, str]]:
    """The name of each case that fails, with how it differs."""
    failures = []
    async with open_sandbox(workers=1) as sandbox:
        for case in cases:
            fetch = table_fetcher(case.facts)
            outcome = await sandbox.run(
                AgentState.new(), case.fn, case.args, source=case.source, timeout_s=timeout_s, fetch=fetch
            )
            result = outcome.error or Result(outcome.value, "x" if outcome.conf is None else outcome.conf, [])
            if found := difference(case, result):
                failures.append((case.name, found))
    return failures


def _json(data: bytes | str, place: object, kind: type, wanted: str) -> Any:
    try:
        value = parse_json(data)
    except JsonError as error:
        raise InputError(f"{place}: the JSON {error}. It must be {wanted}.") from None
    if not isinstance(value, kind):
        raise InputError(f"{place}: the JSON must be {wanted}.")
    return value
