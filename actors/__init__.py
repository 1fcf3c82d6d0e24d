"""Supervised actors for Trio.

```python
class Counter(Actor[int, int]):
    total = 0

    async def receive(self, amount: int) -> int:
        self.total += amount
        return self.total

async with open_supervisor() as supervisor:
    counter = await supervisor.spawn("counter", Counter)
    await counter.tell(2)
    assert await counter.ask(3) == 5
```
"""

from actors._actor import Actor, BatchActor
from actors._codec import MESSAGE_BYTES_MAX
from actors._errors import (
    ActorCrashed,
    ActorError,
    ActorStopped,
    BadMessage,
    DeadlineExceeded,
    FrameTooLarge,
    Killed,
    LinkClosed,
    MailboxFull,
    RestartsExhausted,
)
from actors._letter import Letter
from actors._links import FRAME_BYTES_MAX, Link, StreamLink, channel_pair, pack_frames
from actors._policy import Notice, Policy, Restart, Strategy
from actors._process import ProcessActor
from actors._process_group import ProcessGroup
from actors._process_tree import ProcessTree
from actors._ref import Ref
from actors._remote import Remote, expose, open_remote
from actors._supervisor import Supervisor, open_supervisor
from actors._tasks import open_background
from actors._turns import take_turns
from actors._virtual import Timeline
from actors._watchdog import Stalled, watchdog
from actors._websocket import WebSocketLink, open_websocket_link

__all__ = [
    "FRAME_BYTES_MAX",
    "MESSAGE_BYTES_MAX",
    "Actor",
    "ActorCrashed",
    "ActorError",
    "ActorStopped",
    "BadMessage",
    "BatchActor",
    "DeadlineExceeded",
    "FrameTooLarge",
    "Killed",
    "Letter",
    "Link",
    "LinkClosed",
    "MailboxFull",
    "Notice",
    "Policy",
    "ProcessActor",
    "ProcessGroup",
    "ProcessTree",
    "Ref",
    "Remote",
    "Restart",
    "RestartsExhausted",
    "Stalled",
    "Strategy",
    "StreamLink",
    "Supervisor",
    "Timeline",
    "WebSocketLink",
    "channel_pair",
    "expose",
    "open_background",
    "open_remote",
    "open_supervisor",
    "open_websocket_link",
    "pack_frames",
    "take_turns",
    "watchdog",
]
