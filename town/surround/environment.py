"""The variables that a surrounded agent starts with."""

from collections.abc import Mapping

from town.base.programs import users_environment
from town.base.redaction import is_secret
from town.surround.plan import fill

DUMMY_KEY = "withheld-by-town"


def agent_environment(declared: Mapping[str, object], places: Mapping[str, str]) -> dict[str, str]:
    """The user's variables, with the profile's `env` on top.

    Town provokes repeated effects, so a real key would let an agent that ignores Town's addresses repeat them
    for real. The agent gets one only if the profile asks for it, as `NAME: $NAME`.
    """
    own = users_environment()
    env = {name: DUMMY_KEY if is_secret(name, text) else text for name, text in own.items()}
    # A proxy that the user has set must not get the calls that are meant for Town.
    direct = ",".join(filter(None, [env.get("no_proxy") or env.get("NO_PROXY"), "127.0.0.1"]))
    if not direct.startswith("*"):
        env |= {"no_proxy": direct, "NO_PROXY": direct}
    for name, value in declared.items():
        is_own = name.isupper() and value in (f"${name}", f"${{{name}}}")
        env[name] = own.get(name, "") if is_own else fill(str(value), places)
    return env
