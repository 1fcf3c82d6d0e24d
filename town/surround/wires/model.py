"""The model APIs, as one place."""

from functools import partial

from town.surround.faults import MODEL
from town.surround.wires.call import Call
from town.surround.wires.messages import Request, Response
from town.surround.wires.models import model_wires, unpaired


class Models:
    def __init__(self) -> None:
        self._wires = model_wires()

    def read(self, request: Request) -> Call | Response | None:
        if (wire := next((wire for wire in self._wires if wire.recognises(request)), None)) is None:
            return None
        if isinstance(prompt := wire.read(request), Response):
            return prompt
        return Call(
            place=MODEL,
            via=type(wire).__name__.removesuffix("Wire").lower(),
            request=request,
            prompt=prompt,
            encode=partial(wire.reply, prompt),
            refuse=wire.refuse,
            problem=unpaired(prompt.chat.turns) or "",
        )

    def forget(self) -> None:
        """A model's server is not the tools'."""
