"""Telling a run's faults in words."""

import math
from collections.abc import Iterable, Sequence

from protocol.records import Event
from town.base.text import counted
from town.lab import faults as declared


def strikes_in(events: Iterable[Event]) -> dict[int, list[float]]:
    """By a fault's index, each time that it struck. The first to strike comes first."""
    strikes: dict[int, list[float]] = {}
    for event in events:
        if "faults" in event.detail and event.observer in ("town", "transport"):
            for index in event.detail["faults"]:
                strikes.setdefault(index, []).append(event.at)
    return strikes


def tell(faults: Sequence[declared.Fault], events: Iterable[Event]) -> list[str]:
    strikes = strikes_in(events).items()
    return [f"At {times[0]:g} s, {_told(faults[index], len(times))}." for index, times in strikes]


def _told(fault: declared.Fault, strikes: int) -> str:
    until = f"until {fault.window[1]:g} s" if fault.window[1] < math.inf else "for good"
    match fault:
        case declared.Crash():
            return f"{fault.agent} crashes, and is down {until}"
        case declared.Pause():
            return f"{fault.agent} stalls {until}"
        case declared.LateTimer():
            timer = f"its {fault.timer} timer" if fault.timer else "a timer"
            return f"{fault.agent} sets {timer}, which fires {fault.delay:g} s late"
        case declared.Partition():
            sides = [group[0] if len(group) == 1 else f"({', '.join(group)})" for group in fault.groups]
            cut = f"from {' to '.join(sides)}" if fault.one_way else f"between {' and '.join(sides)}"
            cut = cut if len(sides) > 1 else f"around {sides[0]}"
            return f"the network is cut {cut} {until}, which loses {counted(strikes, 'message')}"
        case declared.Byzantine():
            lie = {
                "equivocate": "changes every other",
                "replay": "repeats each",
                "withhold": "withholds each",
            }
            what = f"{fault.field} of its " * bool(fault.field) + _matching(fault, "message")
            return f"{fault.agent} lies {until}: it {lie[fault.behavior]} {what}"
        case declared.Drop() | declared.Duplicate() | declared.Delay() | declared.Corrupt():
            return f"{_one_message(fault)} {_fate(fault)}"
    verb = {"drop_rate": "loses", "reorder": "reorders"}.get(fault.action, "delays")
    return f"the network {verb} {_matching(fault, 'messages')} {until}, {strikes:,} in all"


def _fate(fault: declared.Drop | declared.Duplicate | declared.Delay | declared.Corrupt) -> str:
    match fault:
        case declared.Duplicate():
            when = f"{fault.delay:g} s later" if fault.delay else "at once"
            return f"is duplicated, and the copy comes {when}"
        case declared.Delay():
            return f"is held up for {fault.delay:g} s"
        case declared.Corrupt():
            return "is changed on its way"
    return "is lost"


def _one_message(fault: declared.Drop | declared.Duplicate | declared.Delay | declared.Corrupt) -> str:
    kind = fault.kind or "message"
    which = (
        f"the {kind}"
        if fault.start
        else f"the first {kind}"
        if fault.nth == 1
        else f"{kind} number {fault.nth}"
    )
    return which + _route(fault)


def _matching(fault: declared.MessageFault, noun: str) -> str:
    return f"{fault.kind} {noun}".lstrip() + _route(fault)


def _route(fault: declared.MessageFault) -> str:
    return f" from {fault.sender}" * bool(fault.sender) + f" to {fault.to}" * bool(fault.to)
