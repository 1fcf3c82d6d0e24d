"""Improving a played service from the clean run, when the agent looks for a field that its answer lacks."""

import re

import msgspec

from town.surround.play import Played
from town.surround.profile import SurroundProfile, Tool, is_route
from town.surround.responders.samples import Sampler

# A framework may pass on only the error's text, which is the key.
_MISSING = re.compile(r"KeyError\W{1,4}([a-z_]\w{0,40})'|^(?:[^\n']*: )?'([a-z_]\w{0,40})'$", re.MULTILINE)


def missing_field(clean: Played) -> tuple[str, SurroundProfile] | None:
    """What was added, and the profile that has it."""
    profile = clean.history.profile
    texts = [
        clean.output.decode(errors="replace")[-20_000:],
        *clean.memory.errors.values(),
        *clean.memory.texts,
    ]
    if not (found := next(filter(None, map(_MISSING.search, texts)), None)):
        return None
    name, tools = found[1] or found[2], dict(profile.tools)
    for place in {it.detail["to"] for it in clean.history.of("tool_called") if is_route(it.detail["to"])}:
        tool = tools.get(place, Tool())
        if isinstance(returns := tool.returns or {}, dict) and name not in returns:
            value = (
                40
                if _COUNT.search(name)
                else Sampler({}, "$nonce").sample({}, name)
                if not name.endswith("id")
                else "$nonce"
            )
            tools[place] = msgspec.structs.replace(tool, returns=returns | {name: value})
    return (name, msgspec.structs.replace(profile, tools=tools)) if tools != profile.tools else None


_COUNT = re.compile(r"count|quantity|stock|seats|available|temp")
