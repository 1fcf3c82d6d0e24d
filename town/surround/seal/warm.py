"""Starting a Python agent from a template: a process that has imported its libraries already."""

from collections.abc import Callable
from contextlib import closing
from dataclasses import replace

import trio

from town.surround.seal.channel import Channel
from town.surround.seal.guest.town_guest.orders import END_OF_LOG
from town.surround.seal.kernel import KernelSandbox, KernelSeal
from town.surround.seal.sandbox import Launch, Process, Sandbox, SealRefused

_KNOCK_S = 0.01


class Template:
    """It imports each library as the clean run does, on another core."""

    def __init__(self, seal: KernelSeal, nonce: str) -> None:
        self._seal = seal
        self._nonce = nonce
        self._log = seal.folder / "imports"
        self._argv: list[str] = []
        self._channel: Channel | None = None
        self._refusal: SealRefused | None = None
        self._settled = trio.Event()
        self.learning = {"TOWN_WARM": f"learn:{self._log}"}
        """The variable by which a run notes its imports. Only a Python command does."""

    async def keep(self, launch_in: Callable[[Sandbox, str], Launch]) -> None:
        """Run until cancelled. `launch_in` is given the template's nonce too."""
        while not self._log.exists():  # noqa: ASYNC110 - another process makes it
            await trio.sleep(_KNOCK_S)
        try:
            async with self._seal.template_sandbox() as sandbox:
                with closing(Channel()) as channel:
                    launch = launch_in(sandbox, self._nonce)
                    with channel.far_end:
                        env = {**launch.env, "TOWN_WARM": f"serve:{self._log}"}
                        await sandbox.start(replace(launch, env=env), extra=[channel.far_end.fileno()])
                    await channel.receive()
                    self._channel, self._argv = channel, list(launch.argv)
                    self._settled.set()
                    await trio.sleep_forever()
        except SealRefused as refusal:
            self._refusal = refusal
            self._settled.set()

    async def finish(self, limit_s: float) -> bool:
        """False if the agent is not Python. Raises `SealRefused` if its libraries cannot be shared."""
        if not self._log.exists():
            return False
        with self._log.open("a") as log:
            log.write(END_OF_LOG)
        with trio.move_on_after(limit_s):
            await self._settled.wait()
        if self._channel is None:
            raise self._refusal or SealRefused("importing its libraries did not end")
        return True

    def fits(self, launch: Launch, nonce: str) -> bool:
        return [word.replace(self._nonce, nonce) for word in self._argv] == list(launch.argv)

    async def start(self, sandbox: Sandbox, launch: Launch, nonce: str) -> Process:
        """Raises `OSError`."""
        assert isinstance(sandbox, KernelSandbox)
        assert self._channel is not None
        return await sandbox.start_from(
            self._channel, {"nonces": [self._nonce, nonce]}, launch, sandbox.namespaces
        )
