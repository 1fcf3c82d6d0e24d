"""A program that runs once for each request, and prints its answer."""

from collections.abc import Callable

from town.base.programs import Output
from town.surround.drivers.driver import TEXT_CHARACTERS_MAX, Driver, Message, value_in
from town.surround.history import Answer


class Command(Driver):
    runs_once = True

    async def start(self) -> None:
        self.agent.is_up.set()

    async def ask(self, message: Message, accepted: Callable[[], object]) -> Answer:
        stdout = _Both(self.agent.output)
        status = await self.agent.run_once(message.text, message.nonce, stdout)
        self.agent.is_up.set()
        text = stdout.kept[-TEXT_CHARACTERS_MAX:].decode(errors="replace").strip()
        if status is None:
            return Answer("lost", seen="its process killed")
        message.conversation.answers.append(value_in(text))
        return Answer("error", text, f"it exit with status {status}") if status else Answer("ok", text)

    def at_deadline(self) -> Answer | None:
        if not self.agent.sandbox.ports() or self.agent.has_called:
            return None
        fix = "It is a server, so say how to call it: --post PATH --body JSON, --a2a TEXT or --mcp TOOL."
        return Answer(
            "error",
            seen=f"it listen on port {self.agent.sandbox.ports()[-1]} and never exit",
            fix=fix,
            final=True,
        )


class _Both(Output):
    """Its answer, which also belongs in its log."""

    def __init__(self, log: Output) -> None:
        super().__init__()
        self._log = log

    def add(self, chunk: bytes | bytearray) -> None:
        super().add(chunk)
        self._log.add(chunk)
