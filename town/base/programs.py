"""Outside programs that Town starts, watches and ends."""

import os
import shutil
import subprocess
import tempfile
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager
from pathlib import Path

import trio

from actors import ProcessGroup, open_background
from town.base.errors import InputError
from town.base.text import excerpt

OUTPUT_BYTES_MAX = 1 << 20
STOP_GRACE_S = 0.5

_PASSED_ON = ("PATH", "HOME", "LANG", "LC_ALL", "TMPDIR", "PYTHONPATH", "SYSTEMROOT", "SSL_CERT_FILE")
_OPERATOR_SECRETS = ("TOWN_ADMIN_TOKEN", "TOWN_METRICS_TOKEN", "TOWN_STORE_PASSWORD")
_DRAIN_S = 0.2


class Output:
    """The end of what a program wrote to stdout and stderr, across its restarts."""

    def __init__(self) -> None:
        self.size = 0
        self._kept = bytearray()

    def add(self, chunk: bytes | bytearray) -> None:
        self.size += len(chunk)
        self._kept += chunk
        del self._kept[:-OUTPUT_BYTES_MAX]

    @property
    def kept(self) -> bytes:
        dropped = self.size - len(self._kept)
        return (f"[{dropped:,} earlier bytes dropped]\n".encode() if dropped else b"") + self._kept


def users_environment() -> dict[str, str]:
    """What a user's own command inherits: everything but the daemon's secrets."""
    inherited = {name: value for name, value in os.environ.items() if name not in _OPERATOR_SECRETS}
    # Python buffers what it prints to a pipe, and a killed program would lose it.
    return {"PYTHONUNBUFFERED": "1"} | inherited


def bare_environment() -> dict[str, str]:
    """What Town's own helper programs inherit."""
    return {name: os.environ[name] for name in _PASSED_ON if name in os.environ}


def require_program(argv: Sequence[str]) -> None:
    """Raises `InputError` unless the first word names something that can be run."""
    if not argv:
        raise InputError("the agent's command is empty.")
    if shutil.which(argv[0]) is None:
        exists = os.path.isfile(argv[0])
        fix = "Put its interpreter first, as in `python agent.py`." if exists else "Check its name and PATH."
        problem = "is not an executable" if exists else "does not exist"
        raise InputError(f"the agent's program {excerpt(argv[0])} {problem}. {fix}")


@asynccontextmanager
async def open_program(
    argv: Sequence[str], env: Mapping[str, str], output: Output, cwd: Path | None = None, stdin: bytes = b""
) -> AsyncIterator[ProcessGroup]:
    """Run a program in a process group of its own, which ends with the block. Raises `OSError`."""
    with tempfile.TemporaryFile() as given:
        given.write(stdin)
        given.seek(0)
        group = await ProcessGroup.start(
            argv, env=env, cwd=cwd, stdin=given, stdout=subprocess.PIPE, stderr=subprocess.STDOUT
        )
    reading = trio.CancelScope(shield=True)
    async with open_background() as nursery:
        nursery.start_soon(_keep_output, group, output, reading)
        try:
            yield group
        finally:
            await group.end(STOP_GRACE_S)
            # A process that left the group may hold the pipe open for ever.
            reading.deadline = trio.current_time() + _DRAIN_S


async def _keep_output(group: ProcessGroup, output: Output, reading: trio.CancelScope) -> None:
    assert group.leader.stdout is not None
    with reading:
        async with group.leader.stdout as pipe:
            async for chunk in pipe:
                output.add(chunk)
