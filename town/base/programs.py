"""Outside programs that Town starts, watches and ends."""

import os
import re
import shutil
import tempfile
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import ExitStack, asynccontextmanager, closing, suppress
from pathlib import Path

import trio
from trio.lowlevel import FdStream

from actors import ProcessTree, open_background
from town.base.errors import InputError
from town.base.files import read_limited
from town.base.redaction import PLACEHOLDER, Named, is_secret, secrets_in, unmistakable
from town.base.text import excerpt

OUTPUT_BYTES_MAX = 1 << 20
STOP_GRACE_S = 0.5
PASS_VARIABLE = "TOWN_PASS_ENV"

_PASSED_ON = ("PATH", "HOME", "LANG", "LC_ALL", "TMPDIR", "PYTHONPATH", "SYSTEMROOT", "SSL_CERT_FILE")
# Their password opens only the way out, and a placeholder would break every call.
_PROXIES = ("http_proxy", "https_proxy", "all_proxy")
_DOTENV_LINE = re.compile(r"""^[ \t]*(?:export +)?(\w+) *= *("[^"]*"|'[^']*'|\S*)""", re.MULTILINE)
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
    """The user's variables, less Town's own secrets unless `TOWN_PASS_ENV` names them."""
    asked = _asked_for()
    inherited = {
        name: value
        for name, value in os.environ.items()
        if name in asked or not (name.startswith("TOWN_") and is_secret(name, value))
    }
    # Python buffers what it prints to a pipe, and a killed program would lose it.
    return {"PYTHONUNBUFFERED": "1"} | inherited


def agents_environment() -> dict[str, str]:
    """As `users_environment`, with a placeholder for each secret that `TOWN_PASS_ENV` does not name.

    Town provokes repeated effects, which an agent that held real keys could repeat for real.
    """
    asked = [*_asked_for(), *_PROXIES, *map(str.upper, _PROXIES)]
    return {
        name: PLACEHOLDER if name not in asked and is_secret(name, value) else value
        for name, value in users_environment().items()
    }


def secrets_within_reach(argv: Sequence[str], env: Mapping[str, str], cwd: Path = Path()) -> list[Named]:
    """What a program that starts with `env` may echo: what it is given, and what it may load for itself."""
    loaded = [named for named in secrets_in(dotenv_settings(cwd)) if len(named[1]) > len("ollama")]
    return [*secrets_in(env, argv), *loaded, *unmistakable(secrets_in(os.environ))]


def dotenv_settings(folder: Path) -> dict[str, str]:
    """What the folder's .env files hold."""
    settings: dict[str, str] = {}
    for file in folder.glob(".env*"):
        with suppress(InputError):
            lines = (
                _DOTENV_LINE.findall(read_limited(file, 1 << 20).decode("utf-8-sig", "replace"))
                if file.is_file()
                else []
            )
            settings |= {name: value.strip("'\"") for name, value in lines}
    return settings


def _asked_for() -> list[str]:
    return os.environ.get(PASS_VARIABLE, "").replace(",", " ").split()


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
    argv: Sequence[str],
    env: Mapping[str, str],
    output: Output,
    cwd: Path | None = None,
    stdin: bytes | int = b"",
    *,
    stdout: Output | int | None = None,
    pass_fds: Sequence[int] = (),
) -> AsyncIterator[ProcessTree]:
    """Run a program. It ends with the block, or with Town, and so does all that it starts. Raises `OSError`.

    `output` gets its stderr, and its stdout too unless `stdout` is given. A number is a file descriptor,
    which stays the caller's to close. Outputs are complete once the block has ended.
    """
    reading: list[trio.CancelScope] = []
    with ExitStack() as ours:
        with ExitStack() as theirs:
            files = {0: stdin if isinstance(stdin, int) else _file_holding(stdin, theirs)}
            pipes = []
            for number, target in {2: output, 1: stdout}.items():
                if isinstance(target, Output):
                    read_end, files[number] = os.pipe()
                    theirs.callback(os.close, files[number])
                    pipes.append((ours.enter_context(closing(FdStream(read_end))), target))
                else:
                    files[number] = files[2] if target is None else target
            tree = await ProcessTree.spawn(argv, env, files | {fd: fd for fd in pass_fds}, cwd)
        async with open_background() as nursery:
            try:
                for pipe, target in pipes:
                    reading.append(trio.CancelScope(shield=True))
                    nursery.start_soon(_keep_output, pipe, target, reading[-1])
                yield tree
            finally:
                await tree.end(STOP_GRACE_S)
                # A process that cannot be ended, or was handed the pipe, may hold it open for ever.
                for scope in reading:
                    scope.deadline = trio.current_time() + _DRAIN_S


def _file_holding(data: bytes, closes: ExitStack) -> int:
    file = closes.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
    file.write(data)
    file.seek(0)
    return file.fileno()


async def _keep_output(pipe: FdStream, output: Output, reading: trio.CancelScope) -> None:
    with reading:
        async for chunk in pipe:
            output.add(chunk)
