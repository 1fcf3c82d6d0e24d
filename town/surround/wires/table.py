"""The wires, in the order in which they are offered a request. A new one is a file, and a line here."""

from collections.abc import Callable

from town.surround.profile import SurroundProfile
from town.surround.responders.services import Services
from town.surround.wires.call import Wire
from town.surround.wires.http import Http
from town.surround.wires.mcp import Mcp
from town.surround.wires.model import Models
from town.surround.wires.telemetry import Telemetry


def wires_for(
    profile: SurroundProfile, services: Services, address: str, is_id: Callable[[str], bool]
) -> list[Wire]:
    """Fresh ones, for a trial in which Town's own `address` is `$http`."""
    return [
        Telemetry(),
        Models(),
        Mcp(profile.tools),
        Http(profile.tools, services, address.removeprefix("http://"), is_id),
    ]
