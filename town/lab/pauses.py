"""Time that Town takes for itself in the middle of a turn, which no agent or plugin answers for."""

from __future__ import annotations

import gc
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from actors import Ref


class Pauses:
    """While this is entered, `clock` stands still, and so does the time of the turn in hand."""

    def __init__(self) -> None:
        self.acting: Ref[Any, Any] | None = None
        self._depth = 0
        self._total_s = 0.0
        self._stopped_at: float | None = None
        self._resume_turn: Callable[[], None] | None = None

    def clock(self) -> float:
        return time.monotonic() - self._total_s if self._stopped_at is None else self._stopped_at

    def __enter__(self) -> None:
        self._depth += 1
        if self._depth == 1:
            self._stopped_at = self.clock()
            self._resume_turn = None if self.acting is None else self.acting.suspend_deadline()

    def __exit__(self, *_: object) -> None:
        if self._depth == 1 and self._stopped_at is not None:
            self._total_s = time.monotonic() - self._stopped_at
            self._stopped_at = None
            if self._resume_turn is not None:
                self._resume_turn()
        self._depth -= 1

    @contextmanager
    def for_collections(self) -> Iterator[None]:
        """A collection goes through the whole town's memory, in whichever turn happens to set it off."""
        thread = threading.get_ident()

        def on_collection(phase: str, _: object) -> None:
            if threading.get_ident() == thread:
                self.__enter__() if phase == "start" else self.__exit__()

        gc.callbacks.insert(0, on_collection)
        try:
            yield
        finally:
            gc.callbacks.remove(on_collection)
