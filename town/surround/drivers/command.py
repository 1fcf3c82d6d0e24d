"""A program that runs once for each request, and prints its answer."""

from collections.abc import Callable

import trio

from actors import open_background
from town.base.programs import Output
from town.surround.agent import Agent
from town.surround.drivers.door import Door
from town.surround.drivers.driver import TEXT_CHARACTERS_MAX, Driver, Message, value_in
from town.surround.history import FIRST, Answer
from town.surround.profile import SurroundProfile

_IDLE_S = 10.0


class Command(Driver):
    runs_once = True

    def __init__(self, agent: Agent, door: Door, profile: SurroundProfile) -> None:
        super().__init__(agent)

    async def start(self) -> None:
        self.agent.is_up.set()

    async def ask(self, message: Message, accepted: Callable[[], object]) -> Answer:
        stdout = _Both(self.agent.output)
        with trio.CancelScope() as asking:
            async with open_background() as background:
                if self.agent.history.reference is None:
                    background.start_soon(self._end_if_a_server, asking)
                status = await self.agent.run_once(message.text, message.nonce, stdout)
        if asking.cancelled_caught:
            fix = "It is a server, so say how to call it: --post PATH --body JSON, --a2a TEXT or --mcp TOOL."
            return Answer(
                "error", seen=f"it listen on port {self.agent.sandbox.ports()[-1]}", fix=fix, final=True
            )
        self.agent.is_up.set()
        text = stdout.kept[-TEXT_CHARACTERS_MAX:].decode(errors="replace").strip()
        if status is None:
            return Answer("lost", seen="its process killed")
        message.conversation.answers.append(value_in(text))
        return Answer("error", text, f"it exit with status {status}") if status else Answer("ok", text)

    async def _end_if_a_server(self, asking: trio.CancelScope) -> None:
        await self.agent.new_ports([])
        await self.agent.sandbox.clock.sleep(_IDLE_S, real_s=_IDLE_S / 2)
        if not self.agent.history.calls(FIRST):
            asking.cancel()


class _Both(Output):
    """Its answer, which also belongs in its log."""

    def __init__(self, log: Output) -> None:
        super().__init__()
        self._log = log

    def add(self, chunk: bytes | bytearray) -> None:
        super().add(chunk)
        self._log.add(chunk)
