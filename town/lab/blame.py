"""Whose fault it is when an error ends a run."""

from actors import Stalled
from town.lab.errors import RunStopped, describe
from town.lab.loading import Setup


def stop_for(error: BaseException, setup: Setup, agent: str, stall_limit_s: float) -> RunStopped:
    """`agent` names whoever was taking a turn, if anyone. Raises an `OSError` of Town's own again."""
    if isinstance(error, RunStopped):
        return error
    culprit = setup.catalog.blame(error)
    if culprit is None:
        if isinstance(error, OSError):
            raise error  # The bundle cannot be written.
        # Town's own code tripped, perhaps over what a plugin layer gave it.
        suspects = ", ".join(setup.plugin_layers)
        return RunStopped("plugin" if suspects else "town", suspects or "engine", describe(error))
    what = f"no progress for {stall_limit_s:.3g} s" if isinstance(error, Stalled) else describe(error)
    problem = f"{what} in {culprit.where}"
    if agent and not culprit.layer:
        return RunStopped("agent", agent, problem)
    return RunStopped("plugin", culprit.layer or ", ".join(setup.plugin_layers), problem)
