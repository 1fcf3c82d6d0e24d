"""What passes through a node, counted by the batch, and the switch that stops it taking tasks."""

import logging
from collections import Counter
from collections.abc import Callable
from time import monotonic

from actors import Notice
from protocol.envelopes import Call, Reply
from protocol.operations import OPERATIONS, Access
from protocol.refusals import Refused
from town.coordinator.runs.admission import hash_secret
from town.service.dispatcher import Caller, Handler, Handlers

TURNED_AWAY = (
    "unauthorized",
    "forbidden",
    "rate_limited",
    "unavailable",
    "internal_error",
    "deadline_exceeded",
)
"""These refuse a whole batch or its tail, so the last reply shows whether the batch holds any."""

# One batch may mix sends, claims and acks. Telling them apart would cost something on every call.
_LABELS = {
    name: "mailbox" if row.access is Access.SESSION and not row.waits else name
    for name, row in OPERATIONS.items()
}

logger = logging.getLogger("town.actors")


class Traffic:
    def __init__(self) -> None:
        self.started_s = monotonic()
        self.calls: Counter[str] = Counter()
        self.turned_away = Counter(dict.fromkeys(TURNED_AWAY, 0))
        self.connections = self.tasks_running = self.crashes = 0
        self.ready = True
        self.draining = False
        """A stopping node is first not ready, and then drains: it takes no more tasks."""
        self.on_timed: Callable[[str, float], object] = lambda _operation, _seconds: None

    def note_batch(self, calls: list[Call], replies: list[Reply], seconds: float) -> None:
        if label := _LABELS.get(calls[0].op):
            self.calls[label] += len(calls)
            self.on_timed(label, seconds)
            if replies and (error := replies[-1].error) and error["code"] in TURNED_AWAY:
                codes = (reply.error["code"] for reply in replies if reply.error)
                self.turned_away.update(code for code in codes if code in TURNED_AWAY)

    def note_actor(self, notice: Notice) -> None:
        if notice.error is not None:
            self.crashes += 1
            logger.error("%s crashed", shown_name(notice.name), exc_info=notice.error)

    def until_draining(self, handlers: Handlers) -> Handlers:
        """The same handlers. A drain waits for their calls, and refuses new ones."""
        return {operation: self._held(handler) for operation, handler in handlers.items()}

    def _held(self, handler: Handler) -> Handler:
        async def handle(caller: Caller, calls: list[Call]) -> list[Reply]:
            if self.draining:
                raise Refused("unavailable", "This node is stopping. The task did not run.", retry_after_s=1)
            self.tasks_running += len(calls)
            try:
                return await handler(caller, calls)
            finally:
                self.tasks_running -= len(calls)

        return handle


def shown_name(actor: str) -> str:
    """Whoever knows a pool's id can use the pool, so an operator is shown the start of its hash."""
    kind, _, name = actor.partition("/")
    return f"pool/#{hash_secret(name)[:12]}" if kind == "pool" else actor
