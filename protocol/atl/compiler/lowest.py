"""The confidence of an expression that evaluates only some of its operands."""

from __future__ import annotations

from protocol.atl.compiler.builder import Builder, Value


class Lowest:
    """The lowest tag of operands that may or may not be evaluated, kept in a variable as the code runs."""

    def __init__(self, builder: Builder, certain: Value) -> None:
        self._builder = builder
        self._certain = certain.tags
        self._start = builder.out.emit()
        self.name = builder.out.fresh("c")

    @property
    def used(self) -> bool:
        return bool(self._start.text)

    @property
    def tags(self) -> tuple[str, ...]:
        return (*self._certain, self.name) if self.used else self._certain

    def include(self, value: Value) -> Value:
        """Evaluate `value` and count it."""
        value = self._builder.settle(value)
        for tag in self._uncounted(value):
            self._start.text = f"{self.name} = EXACT"
            self._builder.out.emit(f"if {tag} < {self.name}: {self.name} = {tag}")
        return value

    def condition(self, value: Value) -> str:
        """As `include`, for a value that the caller tests at once. Python is faster if it is not stored."""
        return (self.include(value) if self._uncounted(value) else value).code

    def _uncounted(self, value: Value) -> list[str]:
        counted = self._builder.counted
        return (
            [] if counted is None else [t for t in value.tags if t not in counted and t not in self._certain]
        )
