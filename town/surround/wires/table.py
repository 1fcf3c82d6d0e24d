"""The wires, in the order in which they are offered a request. A new one is a file, and a line here."""

from town.surround.boundary import Boundary
from town.surround.responders.recorded import Playbacks
from town.surround.wires.a2a import A2a
from town.surround.wires.call import Call, Wire
from town.surround.wires.http import Http
from town.surround.wires.mcp import Mcp
from town.surround.wires.messages import Request, Response
from town.surround.wires.model import Models
from town.surround.wires.replay import Replay
from town.surround.wires.telemetry import Telemetry
from town.surround.wires.x402 import Facilitator, Seller


def wires_for(boundary: Boundary, address: str, playbacks: Playbacks | None) -> list[Wire]:
    """Fresh ones, for a trial in which Town's own `address` is `$http`. The last is plain HTTP."""
    profile = boundary.history.profile
    http = Http(profile.tools, boundary.services, address.removeprefix("http://"), boundary.varies)
    telemetry = Telemetry(http.is_declared, boundary.absorbed)
    wire: Wire = _FirstOf(telemetry, Models(), Mcp(profile.tools), A2a(http), Facilitator(http), http)
    if playbacks is not None:
        wire = Replay(wire, playbacks, profile, boundary.nonce_of)
    return [Seller(wire, profile.tools), http]


class _FirstOf:
    def __init__(self, *wires: Wire) -> None:
        self._wires = wires

    def read(self, request: Request) -> Call | Response | None:
        return next(filter(None, (wire.read(request) for wire in self._wires)), None)

    def forget(self) -> None:
        for wire in self._wires:
            wire.forget()
