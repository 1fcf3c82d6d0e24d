"""Starting a Python agent from a template: a process that has imported its libraries already."""

from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, closing
from dataclasses import replace
from pathlib import Path

import trio

from town.surround.seal.channel import Channel
from town.surround.seal.kernel import KernelSandbox, KernelSeal
from town.surround.seal.sandbox import Launch, Process, Sandbox, Seal, SealRefused


def learning(log: Path) -> dict[str, str]:
    """The variable by which a run notes its imports in `log`. Only a Python command makes that file."""
    return {"TOWN_WARM": f"learn:{log}"}


class Template:
    def __init__(self, channel: Channel, launch: Launch, nonce: str) -> None:
        self._channel = channel
        self._argv = launch.argv
        self._nonce = nonce

    def fits(self, launch: Launch, nonce: str) -> bool:
        return [word.replace(self._nonce, nonce) for word in self._argv] == list(launch.argv)

    async def start(self, sandbox: Sandbox, launch: Launch, nonce: str) -> Process:
        """Raises `OSError`."""
        assert isinstance(sandbox, KernelSandbox)
        return await sandbox.start_from(
            self._channel, {"nonces": [self._nonce, nonce]}, launch, sandbox.namespaces
        )


@asynccontextmanager
async def open_template(
    seal: Seal, log: Path, launch_in: Callable[[Sandbox], Launch], nonce: str, limit_s: float
) -> AsyncIterator[Template]:
    """Raises `SealRefused` with the reason if the agent's libraries cannot be shared."""
    assert isinstance(seal, KernelSeal)
    async with seal.template_sandbox() as sandbox:
        with closing(Channel()) as channel:
            launch = launch_in(sandbox)
            with channel.far_end:
                env = {**launch.env, "TOWN_WARM": f"serve:{log}"}
                await sandbox.start(replace(launch, env=env), extra=[channel.far_end.fileno()])
            with trio.move_on_after(limit_s) as patience:
                await channel.receive()
            if patience.cancelled_caught:
                raise SealRefused("importing its libraries did not end")
            yield Template(channel, launch, nonce)
