"""Errors that reach the user as one message. The type says whose fault it is."""


class UserFacingError(Exception):
    """Its text names the cause and the fix, and is shown with no traceback."""

    exit_code: int


class CheckFailed(UserFacingError):
    """The command ran, and what it checked does not hold."""

    exit_code = 1


class InputError(UserFacingError):
    """An argument or a file that the user gave cannot be used."""

    exit_code = 2


class TownError(UserFacingError):
    """Town itself could not do its job."""

    exit_code = 3
