"""The schedule. Each probe has its own task, connection and deadline, so no target can delay another."""

import importlib
import itertools
import math
import resource
import sqlite3
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import trio

from town.base.errors import InputError
from town.base.http import HttpFailure, new_client, open_stream, status_failure
from town.base.transport import trusting
from town.catalog.pulse.history import Endpoint, History, Probe, open_history
from town.catalog.pulse.targets import checked_url
from town.version import __version__

# Probes that start together wait for each other's turn on the processor, which would read as latency.
_STAGGER_S = 0.01
_SPARE_DESCRIPTORS = 64
_BODY_NOT_READ = ("response_budget_exceeded", "unsupported_encoding")

Listener = Callable[[Endpoint, Probe], None]


@dataclass(frozen=True)
class Schedule:
    count: int | None = 1
    """Probes of each target. None means until cancelled."""
    interval_s: float = 60
    timeout_s: float = 10


async def pulse(
    targets: dict[str, str],
    database: Path,
    schedule: Schedule,
    listener: Listener = lambda *_: None,
    ca_file: Path | None = None,
) -> None:
    """Probe each named URL, and add to the history. `listener` hears of each probe as it ends.

    If cancelled, every probe that had ended is stored, and the rest leave no trace. Raises `InputError`.
    """
    urls = {name: checked_url(name, url) for name, url in targets.items()}
    overlapping = min(schedule.timeout_s // schedule.interval_s + 1, schedule.count or math.inf)
    _make_room(len(urls) * overlapping)
    # Pay for imports and certificates now, or the first probe's latency would include them.
    importlib.import_module("httpcore2")
    if ca_file or any(url.startswith("https:") for url in urls.values()):
        trusting(ca_file)
    with open_history(database, create=True) as history:
        await _Pulse(history, schedule, listener, ca_file).run(urls)


class _Pulse:
    def __init__(
        self, history: History, schedule: Schedule, listener: Listener, ca_file: Path | None
    ) -> None:
        self._ca_file = ca_file
        self._history = history
        self._schedule = schedule
        self._listener = listener
        self._unsaved: list[Probe] = []
        self._wake = trio.Event()

    async def run(self, urls: dict[str, str]) -> None:
        endpoints = self._history.register(urls)
        gap_s = min(_STAGGER_S, self._schedule.interval_s / max(len(endpoints), 1))
        try:
            async with trio.open_nursery() as saving:
                saving.start_soon(self._keep_saving)
                async with trio.open_nursery() as probing:
                    start = trio.current_time()
                    for index, endpoint in enumerate(endpoints):
                        due = start + index * gap_s
                        probing.start_soon(self._keep_probing, probing, endpoint, urls[endpoint.name], due)
                saving.cancel_scope.cancel()
        except* sqlite3.Error as failures:
            raise failures.exceptions[0] from None
        finally:
            self._history.append(self._unsaved)

    async def _keep_saving(self) -> None:
        while True:
            await self._wake.wait()
            self._wake = trio.Event()
            batch = self._unsaved[:]
            await trio.to_thread.run_sync(self._history.append, batch)
            del self._unsaved[: len(batch)]

    async def _keep_probing(self, nursery: trio.Nursery, endpoint: Endpoint, url: str, due: float) -> None:
        interval_s = self._schedule.interval_s
        for _ in itertools.islice(itertools.count(), self._schedule.count):
            await trio.sleep_until(due)
            nursery.start_soon(self._probe, endpoint, url, due)
            # After a suspension, go on from the next slot: a burst would count one moment many times.
            due += interval_s * (1 + max(trio.current_time() - due, 0) // interval_s)

    async def _probe(self, endpoint: Endpoint, url: str, due: float) -> None:
        async with new_client(self._ca_file) as client:
            at, started = time.time(), trio.current_time()
            status, failure = None, None
            try:
                headers = {"User-Agent": f"town-pulse/{__version__}"}
                timeout_s = self._schedule.timeout_s
                async with open_stream(client, "GET", url, timeout_s=timeout_s, headers=headers) as stream:
                    status = stream.status
                    async for _ in stream.chunks:
                        pass
            except HttpFailure as error:
                failure = None if error.category in _BODY_NOT_READ else str(error)
            if status is not None and not 200 <= status < 300:
                failure = str(status_failure(status))
            latency_ms = round((trio.current_time() - started) * 1000, 2)
            probe = Probe(endpoint.id, at, latency_ms, round((started - due) * 1000, 2), status, failure)
            self._unsaved.append(probe)
            self._wake.set()
            self._listener(endpoint, probe)


def _make_room(probes_at_once: float) -> None:
    """Running out of sockets, or of threads to look up names, must not be recorded as a target's downtime."""
    needed = probes_at_once + _SPARE_DESCRIPTORS
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if 0 <= soft < needed:
        with suppress(ValueError, OSError, OverflowError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (int(needed), hard))
        if resource.getrlimit(resource.RLIMIT_NOFILE)[0] < needed:
            raise InputError(
                f"up to {probes_at_once:,.0f} probes could be open at once, over this system's limit on open "
                "files. Use a shorter --timeout, a longer --interval or fewer targets."
            )
    threads = trio.to_thread.current_default_thread_limiter()
    threads.total_tokens = max(threads.total_tokens, int(needed))
