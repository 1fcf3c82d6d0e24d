"""The server's side of each model API.

A *wire* reads a request into a *prompt*, and writes the model's *turn*, or a *refusal*, as its vendor would.
What needs no turn, such as an embedding, it answers by itself.
"""

from town.surround.wires.messages import Refusal
from town.surround.wires.models.anthropic import MessagesWire
from town.surround.wires.models.completions import CompletionsWire
from town.surround.wires.models.gemini import GeminiWire
from town.surround.wires.models.history import unpaired
from town.surround.wires.models.interactions import InteractionsWire
from town.surround.wires.models.responses import ResponsesWire
from town.surround.wires.models.wire import ModelWire, Prompt

__all__ = ["ModelWire", "Prompt", "Refusal", "model_wires", "unpaired"]


def model_wires() -> list[ModelWire]:
    """Fresh ones, for one trial. The first that recognises a request serves it."""
    return [
        MessagesWire(),
        GeminiWire(),
        InteractionsWire(),
        CompletionsWire(),
        ResponsesWire(),
    ]
