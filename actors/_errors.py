"""Every way that a message, an actor or a link can fail."""


class ActorError(Exception):
    """The base of this package's errors."""


class BadMessage(ActorError):
    """The message cannot be encoded, is too large, or is not of the type that the actor accepts."""


class MailboxFull(ActorError):
    """There is no room, and the sender chose not to wait."""


class ActorStopped(ActorError):
    """The actor has ended for good, so the message will never be answered."""


class ActorCrashed(ActorError):
    """The actor failed while it held the message, which may or may not have taken effect."""


class DeadlineExceeded(ActorError):
    """No answer came in time. The message may or may not have taken effect."""


class Killed(ActorError):
    """The reason given to a supervisor for an actor that was ended by `Ref.kill`."""


class RestartsExhausted(ActorError):
    """A supervisor's children failed more often than its policy allows."""


class LinkClosed(ActorError):
    """The link has ended, at this side or the other."""


class FrameTooLarge(ActorError):
    """The frame is over the link's limit. Nothing was sent, and the link still works."""
