"""Tells the watchdog when to interrupt an actor. It reads the stack, so a turn pays nothing for it."""

from traceback import walk_stack
from types import FrameType

from actors._isolation import resume
from actors._ref import Ref
from actors._shift import Shift
from actors._turns import take_until_spent

# The functions that call an actor's code under a deadline, each with its name for the actor's `Ref`.
_CALLERS = {Ref._drain.__code__: "self", Ref._timed.__code__: "self", take_until_spent.__code__: "ref"}
_BETWEEN = (resume.__code__, Shift.sit_through.__code__)


def is_past_deadline(running: FrameType) -> bool:
    """Whether this is an actor's own code, in a turn that is late. Trio's and ours is never interrupted."""
    for frame, _ in walk_stack(running):
        if frame.f_code in _BETWEEN and frame is not running:
            continue
        if frame.f_globals.get("__name__", "").startswith(("actors._", "trio.")):
            ref = frame.f_code in _CALLERS and frame.f_locals.get(_CALLERS[frame.f_code])
            return frame is not running and isinstance(ref, Ref) and ref._is_late()
    return False
