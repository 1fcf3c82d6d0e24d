"""The seal around an agent: its network, its files, its processes and its clock.

A *seal* lasts for one command, and gives each trial a *sandbox*. The kernel holds it where namespaces are
allowed. Elsewhere *hooks* in the agent's own interpreter do. Hooks also move the agent's *clock*, in both.
"""

import sys
import tempfile
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from pathlib import Path

import trio

from town.surround.seal.hooked import HookSeal
from town.surround.seal.sandbox import Destination, Process, Reach, Sandbox, Seal, SealRefused

__all__ = ["Destination", "Process", "Reach", "Sandbox", "Seal", "open_seal"]

# A socket's path must be short, and a user's own temporary folder may be deep.
_SCRATCH = Path("/tmp").resolve()


@asynccontextmanager
async def open_seal(directory: Path, reach: Reach, *, kernel: bool = True) -> AsyncIterator[Seal]:
    """The strongest seal that this system allows, for an agent that runs in `directory`."""
    async with AsyncExitStack() as stack:
        scratch = tempfile.TemporaryDirectory(prefix="town-", dir=_SCRATCH, ignore_cleanup_errors=True)
        folder = Path(stack.enter_context(scratch))
        seal: Seal | None = None
        why_not = "this system has no namespaces" if kernel else "the profile asks for it"
        if kernel and sys.platform == "linux":
            from town.surround.seal.kernel import open_kernel_seal

            try:
                seal = await stack.enter_async_context(open_kernel_seal(folder, directory, reach))
            except SealRefused as refusal:
                why_not = f"namespaces are refused here ({refusal})"
                await trio.Path(folder).mkdir(mode=0o700, exist_ok=True)  # The keeper removes it.
        yield seal or HookSeal(folder, directory, reach, why_not)
