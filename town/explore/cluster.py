"""Trials on a Dask cluster. Each task plays some with the usual runner, and sends back their bundles."""

import socket
import tempfile
from collections.abc import Callable, Iterable
from functools import cache
from itertools import islice
from pathlib import Path
from typing import Any

from town.base.errors import InputError, TownError, UserFacingError
from town.base.files import write_atomically
from town.base.text import counted
from town.base.urls import withhold_credentials
from town.evidence.bundle import STATE
from town.explore.runner import Take
from town.trials import Trial, TrialResult, build_subject

_CONNECT_S = 10
_TASKS_A_THREAD = 2
# A task's start takes as long as some hundreds of simulated trials, or a few real ones.
_TASK_TRIALS_MAX = {True: 2000, False: 20}

Play = Callable[[list[Trial], Path, Take], None]
"""Plays trials on a worker, with a folder for bundles. Raises `InputError` if they would differ there."""
_Files = dict[str, bytes]


def run_on_cluster(
    address: str,
    play: Play,
    trials: Iterable[Trial],
    count: int,
    out: Path,
    take: Take,
) -> None:
    try:
        import distributed
    except ImportError:
        raise InputError("--scheduler needs Dask. Install it with: pip install 'agent-town[dask]'") from None
    dask: Any = distributed
    remaining, subject, pending = iter(trials), cache(build_subject), dict[Any, list[Trial]]()
    with _connect(dask, address) as client:
        running = dask.as_completed(loop=client.loop)
        tasks_max = _TASKS_A_THREAD * sum(client.nthreads().values())
        size = -(-count // tasks_max)

        def submit() -> None:
            if (first := next(remaining, None)) is not None:
                more = min(size, _TASK_TRIALS_MAX[subject(first.spec).simulated]) - 1
                task = [first, *islice(remaining, more)]
                future = client.submit(_play_task, play, task, pure=False)
                pending[future] = task
                running.add(future)

        for _ in range(tasks_max):
            submit()
        for future in running:
            task = pending.pop(future)
            try:
                played, files = future.result()
            except UserFacingError as error:
                raise InputError(f"on a Dask worker: {error}") from None
            except Exception as error:
                # The cluster failed, not the trials, so they stay unplayed.
                raise TownError(
                    f"the cluster could not play {counted(len(task), 'trial')}: {type(error).__name__}. "
                    "Check that its workers run this version of Town, then resume or run it again."
                ) from None
            _unpack(files, out)
            for trial, outcome in played:
                take(trial, outcome)
            submit()


def _connect(dask: Any, address: str) -> Any:
    try:
        # A client that fails to connect is slow to give up, and prints a traceback when it is collected.
        socket.create_connection(dask.comm.get_address_host_port(address), _CONNECT_S).close()
        client = dask.Client(address, timeout=_CONNECT_S, set_as_default=False)
    except (OSError, OverflowError, ValueError):
        raise InputError(
            f"--scheduler: no Dask scheduler answers at {withhold_credentials(address)}. "
            "Give its address as tcp://HOST:PORT."
        ) from None
    try:
        client.wait_for_workers(1, timeout=_CONNECT_S)
    except TimeoutError:
        client.close()
        raise InputError("--scheduler: the cluster has no workers. Start one with `dask worker`.") from None
    return client


def _play_task(play: Play, trials: list[Trial]) -> tuple[list[tuple[Trial, TrialResult]], _Files]:
    played: list[tuple[Trial, TrialResult]] = []
    with tempfile.TemporaryDirectory() as scratch:
        play(trials, Path(scratch), lambda trial, outcome: played.append((trial, outcome)))
        files = (path for path in Path(scratch).rglob("*") if path.is_file())
        return played, {str(path.relative_to(scratch)): path.read_bytes() for path in files}


def _unpack(files: _Files, out: Path) -> None:
    for name, data in files.items():
        bundle, *inside = Path(name).parts
        if inside[0] == STATE:
            (out / bundle).mkdir(exist_ok=True)
            (out / bundle / STATE).mkdir(mode=0o700, exist_ok=True)
        (out / name).parent.mkdir(parents=True, exist_ok=True)
        write_atomically(out / name, data)
