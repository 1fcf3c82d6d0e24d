"""Which folders a sandbox gets its own copy of, and which files it finds replaced."""

import os
import re
import socket
import stat
import tempfile
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from town.surround.seal.authority import SYSTEM_BUNDLES

_SYSTEM = re.compile(r"bin|boot|dev|etc|lib.*|lost\+found|nix|proc|run|sbin|snap|sys|usr")


def copied_folders(directory: Path) -> list[str]:
    """Those in which the user's programs can expect to write. The rest is read-only."""
    with open("/proc/self/mountinfo") as table:
        points = [re.sub(r"\\(\d{3})", lambda it: chr(int(it[1], 8)), line.split()[4]) for line in table]
    tops = [it for it in Path("/").iterdir() if not _SYSTEM.fullmatch(it.name)]
    wanted = {
        it.resolve() for it in (directory, Path.home(), Path(tempfile.gettempdir()), Path("/var/tmp"), *tops)
    }
    folders = sorted({found for it in wanted for found in _without_mounts(it, points)})
    return [str(it) for it in folders if not any(parent in folders for parent in it.parents)]


def _without_mounts(folder: Path, points: list[str]) -> Iterator[Path]:
    """The kernel will not overlay a folder that has another file system mounted below it."""
    if (
        folder.is_symlink()
        or not os.path.isdir(folder)
        or not os.access(folder, os.W_OK)
        or folder == folder.parent
    ):
        return
    if any(point.startswith(f"{folder}/") for point in points):
        for child in folder.iterdir():
            yield from _without_mounts(child, points)
    else:
        yield folder


def replaced_files(folder: Path, bundle: Path, copied: list[str]) -> dict[str, str]:
    """By path, what is seen in its place. This writes those files in `folder`."""
    switches = Path("/etc/nsswitch.conf").read_text() if os.path.exists("/etc/nsswitch.conf") else ""
    texts = {
        "resolv.conf": "nameserver 127.0.0.1\n",
        "hosts": f"127.0.0.1 localhost {socket.gethostname()}\n",
        "nsswitch.conf": re.sub(r"(?m)^hosts:.*", "hosts: files dns", switches),
    }
    for name, text in texts.items():
        (folder / name).write_text(text)
    # A socket's file leads out of any network namespace, except through an overlay.
    sockets = [path for path in _socket_files() if not path.startswith(tuple(f"{it}/" for it in copied))]
    return (
        {f"/etc/{name}": str(folder / name) for name in texts}
        | dict.fromkeys(SYSTEM_BUNDLES, str(bundle))
        | dict.fromkeys(sockets, os.devnull)
    )


def _socket_files() -> Iterator[str]:
    with open("/proc/net/unix", errors="surrogateescape") as table:
        bound = {"/" + line.rstrip("\n").partition(" /")[2] for line in table if " /" in line}
    # A container may be handed one that was bound elsewhere.
    for path in bound | {str(it) for pattern in ("*", "*/*") for it in Path("/run").glob(pattern)}:
        with suppress(OSError):
            if stat.S_ISSOCK(os.stat(path).st_mode):
                yield os.path.realpath(path)
