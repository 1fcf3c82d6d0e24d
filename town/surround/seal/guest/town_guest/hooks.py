"""Installing the hooks in one of the agent's Python processes."""

from __future__ import annotations

import os
import sys
from typing import Any

from . import children, imports
from .settings import SETTINGS

_installed = False


def install() -> None:
    global _installed
    if _installed or not SETTINGS:
        return
    _installed = True
    sys.meta_path.insert(0, imports.Watcher)
    imports.share_bytecode(SETTINGS["bytecode"])
    if SETTINGS["clock"]:
        from . import waits

        waits.install()
    if SETTINGS["port"]:
        from . import network

        network.install()
    imports.when_imported("ssl", _trust_town)
    imports.when_imported("subprocess", children.install)


def begin() -> None:
    """Just before the agent's own code. In a template it returns only in a trial's copy of the process."""
    if "TOWN_WARM" in os.environ:
        from . import warm

        warm.begin()
    if SETTINGS.get("clock"):
        from . import clock

        clock.connect()


def _trust_town(ssl: Any) -> None:
    """For a library that brings its own authorities, and reads no variable."""
    load = ssl.SSLContext.load_verify_locations

    def load_verify_locations(context: object, *places: object, **named: object) -> None:
        load(context, *places, **named)
        load(context, SETTINGS["authority"])

    ssl.SSLContext.load_verify_locations = load_verify_locations
