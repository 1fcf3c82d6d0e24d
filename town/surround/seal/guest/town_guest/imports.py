"""Watching what is imported."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Sequence
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from typing import Any

listeners: list[Callable[[str], object]] = []
"""Each is told the name of a module that is about to be imported."""

_patches: dict[str, list[Callable[[Any], object]]] = {}


def when_imported(name: str, patch: Callable[[Any], object]) -> None:
    """Call `patch` with a top-level module, now if it is loaded, and otherwise as soon as it is."""
    if name in sys.modules:
        patch(sys.modules[name])
    else:
        _patches.setdefault(name, []).append(patch)


class Watcher:
    @staticmethod
    def find_spec(name: str, path: Sequence[str] | None = None, target: object = None) -> ModuleSpec | None:
        for listener in listeners:
            listener(name)
        if name not in _patches or not (spec := PathFinder.find_spec(name, path)):
            return None
        loader: Any = spec.loader
        execute = loader.exec_module

        def execute_and_patch(module: object) -> None:
            execute(module)
            for patch in _patches[name]:
                patch(module)

        loader.exec_module = execute_and_patch
        return spec


def share_bytecode(folder: str) -> None:
    """A trial's files are thrown away, so a library that was never compiled would be compiled in each."""
    loader: Any = SourceFileLoader
    read, write = loader.get_data, loader.set_data

    def get_data(self: Any, path: Any) -> Any:
        if isinstance(path, str) and path.endswith(".pyc") and os.path.exists(folder + path):
            return read(self, folder + path)
        return read(self, path)

    loader.get_data = get_data
    loader.set_data = lambda self, path, data, **options: write(self, folder + path, data, **options)
    sys.dont_write_bytecode = False
