"""The wires, in the order in which they are offered a request. A new one is a file, and a line here."""

from town.surround.boundary import Boundary
from town.surround.responders.recorded import Playbacks
from town.surround.wires.call import Wire
from town.surround.wires.http import Http
from town.surround.wires.mcp import Mcp
from town.surround.wires.model import Models
from town.surround.wires.replay import Replay
from town.surround.wires.telemetry import Telemetry


def wires_for(boundary: Boundary, address: str, playbacks: Playbacks | None) -> list[Wire]:
    """Fresh ones, for a trial in which Town's own `address` is `$http`. The last is plain HTTP."""
    profile = boundary.history.profile
    http = Http(profile.tools, boundary.services, address.removeprefix("http://"), boundary.is_an_id)
    wires: list[Wire] = [Telemetry(), Models(), Mcp(profile.tools), http]
    return [Replay(wires, playbacks, profile, boundary.nonce_of), http] if playbacks else wires
