"""The rule that every vendor applies to a conversation."""

from collections import Counter
from collections.abc import Sequence

from town.agents.models.chat import Assistant, ToolCall, ToolResult, Turn, User
from town.base.text import excerpt


def unpaired(turns: Sequence[Turn]) -> str | None:
    """Why a vendor would refuse this history. Each call needs one result, before anything else is said."""
    calls: Sequence[ToolCall] = ()
    waiting = Counter[str]()
    for turn in (*turns, User("")):
        if isinstance(turn, ToolResult):
            if not waiting[turn.call_id]:
                return f"the tool result for {excerpt(turn.call_id)} follows no call that awaits it"
            waiting[turn.call_id] -= 1
            continue
        for call in calls:
            if waiting[call.id]:
                return f"the call {excerpt(call.id)} to {excerpt(call.name)} is not followed by its result"
        calls = turn.calls if isinstance(turn, Assistant) else ()
        waiting = Counter(call.id for call in calls)
    return None
