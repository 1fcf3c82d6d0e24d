"""Improving a played service from the clean run, when the agent looks for a field that its answer lacks."""

import re

import msgspec

from town.surround.play import Played
from town.surround.profile import SurroundProfile, Tool, is_route
from town.surround.responders.samples import Sampler

# A framework may pass on only the error's text, which is the key.
_MISSING = re.compile(r"KeyError\W{1,4}([a-z_]\w{0,40})'|^(?:[^\n']*: )?'([a-z_]\w{0,40})'$", re.MULTILINE)
_COUNT = re.compile(r"count|quantity|stock|seats|available|temp")
_NEXT_PAGE = re.compile(
    r"^next($|_?(page|token|link|url|offset))|cursor|^has_?(more|next)|^is_?truncated", re.I
)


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
            tools[place] = msgspec.structs.replace(tool, returns=returns | {name: _value_for(name)})
    return (name, msgspec.structs.replace(profile, tools=tools)) if tools != profile.tools else None


def _value_for(name: str) -> object:
    if _NEXT_PAGE.search(name):  # Or the pages would have no end.
        return False if name.startswith(("has", "is")) else None
    if _COUNT.search(name):
        return 40
    return "$nonce" if name.endswith("id") else Sampler({}, "$nonce").sample({}, name)
