"""Failing fast while a provider is down."""

from dataclasses import dataclass


@dataclass
class CircuitBreaker:
    """Opens after `failures_max` failures in a row, then admits one trial request per `cooldown_s`."""

    failures_max: int = 5
    cooldown_s: float = 30.0
    _failures: int = 0
    _next_trial: float = 0.0

    def admit(self, now: float) -> bool:
        if self._failures < self.failures_max:
            return True
        if now < self._next_trial:
            return False
        # Booking the next trial now means that one which is cancelled cannot leave the circuit stuck.
        self._next_trial = now + self.cooldown_s
        return True

    def succeeded(self) -> None:
        self._failures = 0

    def failed(self, now: float) -> None:
        self._failures += 1
        self._next_trial = now + self.cooldown_s
