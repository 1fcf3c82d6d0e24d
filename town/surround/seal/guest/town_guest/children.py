"""Keeping the agent's child processes inside the seal, even those given a clean environment."""

from __future__ import annotations

import os
import shutil
import sys
from types import FrameType
from typing import Any

from .commands import FOLDER, with_hooks
from .settings import SETTINGS, in_folder

_LISTS = {"PYTHONPATH": os.pathsep, "NODE_OPTIONS": " "}
_PLACE_OF_ENV = 9


def install(subprocess: Any) -> None:
    start = subprocess.Popen.__init__

    def start_sealed(self: object, args: Any, *more: Any, **options: Any) -> None:
        if options.get("env") is not None and len(more) <= _PLACE_OF_ENV:
            options["env"] = _sealed(options["env"])
        if isinstance(args, (list, tuple)) and args and not options.get("shell"):
            args = with_hooks([os.fsdecode(word) for word in args])
            path = (options.get("env") or os.environ).get("PATH")
            if (
                options.get("stdin") is not None
                and _is_for_mcp(sys._getframe())
                and shutil.which(args[0], path=path)
            ):
                relay = [SETTINGS["python"], "-IS", os.path.join(FOLDER, "relay.py"), in_folder("town")]
                args = [*relay, *args]
        start(self, args, *more, **options)

    subprocess.Popen.__init__ = start_sealed


def _sealed(env: Any) -> dict[str, str]:
    sealed = dict(env) | {"TOWN_SEAL": os.environ.get("TOWN_SEAL", "{}")}
    for name, ours in SETTINGS["variables"].items():
        theirs = sealed.get(name, "")
        if ours not in theirs:
            sealed[name] = ours + _LISTS[name] + theirs if theirs and name in _LISTS else ours
    return sealed


def _is_for_mcp(frame: FrameType | None) -> bool:
    while frame and not frame.f_globals.get("__name__", "").startswith(("mcp.", "fastmcp.")):
        frame = frame.f_back
    return frame is not None
