"""The one model client: chat with tools, on the mock, OpenAI, Anthropic or an OpenAI-compatible endpoint.

```python
meter = Meter()
async with open_model(choose_model("qwen2.5"), mock=lambda chat: Assistant("4")) as model:
    chat = Chat("Answer briefly.", [User("What is 2 + 2?")])
    ceiling = model.bound(chat)  # Known before anything is sent.
    answer = await model.complete(chat, meter, timeout_s=30)
```
"""

from town.agents.models.chat import Assistant, Chat, ModelError, Tool, ToolCall, ToolResult, Turn, User
from town.agents.models.choice import MOCK, ModelChoice, choose_model
from town.agents.models.client import MockModel, Model, open_model
from town.agents.models.meter import Meter, Tokens
from town.agents.models.room import RoomToReason

__all__ = [
    "MOCK",
    "Assistant",
    "Chat",
    "Meter",
    "MockModel",
    "Model",
    "ModelChoice",
    "ModelError",
    "RoomToReason",
    "Tokens",
    "Tool",
    "ToolCall",
    "ToolResult",
    "Turn",
    "User",
    "choose_model",
    "open_model",
]
