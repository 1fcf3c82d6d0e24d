"""The one A2A server: versions 1.0 and 0.3 over JSON-RPC, around a small handler.

```python
class Shouter(Handler):
    identity = Identity("Shouter", "Repeats you, louder.", "1", [Skill("shout", "Shout", "Upper case.")])

    async def perform(self, caller: str, message: Message) -> list[Part]:
        return [Part(text=text_of(message.parts).upper())]

app.register_blueprint(Endpoint(TaskBoard(Shouter(), nursery), "/a2a").blueprint())
```
"""

from town.server.a2a.endpoint import Endpoint
from town.server.a2a.handler import Denied, Handler, Unfinished
from town.server.a2a.tasks import TaskBoard

__all__ = ["Denied", "Endpoint", "Handler", "TaskBoard", "Unfinished"]
