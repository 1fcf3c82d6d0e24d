"""Generated code under construction, with each line's place in the program."""

from __future__ import annotations

import math
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import count
from typing import Any

from protocol.atl.errors import AtlError
from protocol.atl.runtime.failures import SOURCE_MAP, Place, SourceMap


@dataclass(slots=True)
class Slot:
    """One generated line. An empty one can be filled in once the code below it shows what it needs."""

    depth: int
    place: Place
    text: str


class Writer:
    def __init__(self, helpers: dict[str, Any]) -> None:
        self.slots: list[Slot] = []
        self.place = Place(0, None)
        self.names: dict[str, str] = {}
        self._globals = {**helpers, "__builtins__": {}}
        self._depth = 0
        self._serials = count()

    def emit(self, text: str = "") -> Slot:
        self.slots.append(Slot(self._depth, self.place, text))
        return self.slots[-1]

    @contextmanager
    def block(self, header: str) -> Iterator[None]:
        self.emit(f"{header}:")
        self._depth += 1
        placeholder = self.emit()
        yield
        if self.slots[-1] is placeholder or not self.slots[-1].text:
            placeholder.text = "pass"
        self._depth -= 1

    def fresh(self, prefix: str = "t") -> str:
        return f"{prefix}{next(self._serials)}"

    def store(self, code: str) -> str:
        """Evaluate `code` here, and return the name that holds its value."""
        name = self.fresh()
        self.emit(f"{name} = {code}")
        return name

    def constant(self, value: object) -> str:
        """Code for `value`: a literal if it has a safe one, else the name of a global."""
        if value is None or type(value) in (str, bool):
            return ascii(value)
        if type(value) in (int, float) and isinstance(value, int | float) and 0 <= value < 1e18:
            return f"({value!r})"
        if value == math.inf:
            return "EXACT"
        name = self.fresh("k")
        self._globals[name] = value
        return name

    def execute(self) -> dict[str, Any]:
        """The globals after running the module. Raises `AtlError` if Python cannot nest it so deeply."""
        slots = [slot for slot in self.slots if slot.text]
        source = "\n".join(" " * slot.depth + slot.text for slot in slots)
        try:
            with warnings.catch_warnings(action="ignore"):
                code = compile(source, "<atl>", "exec")
        except SyntaxError as error:
            if not error.msg.startswith("too many"):
                raise
            line = slots[(error.lineno or 1) - 1].place.line
            raise AtlError("limit", "blocks are nested too deeply", "Move some into a fn.", line) from None
        self._globals[SOURCE_MAP] = SourceMap([slot.place for slot in slots], self.names)
        exec(code, self._globals)
        return self._globals
