"""Errors that a user can fix."""


class EventcapError(Exception):
    """Bad input or a missing requirement. The message is one line that names the cause."""


class BadInput(EventcapError):
    """A fault of one input, which need not stop the others."""


class InvalidArgument(EventcapError):
    """The caller asked for something that this model cannot do."""


class Unavailable(EventcapError):
    """An engine lacks its library or its hardware. The message says how to get it."""


class OutOfMemory(EventcapError):
    """The GPU's memory ran out. A smaller batch may fit."""


class GoldenMismatch(EventcapError):
    """An engine runs, but its outputs differ from the golden outputs."""


class Cancelled(EventcapError):
    """The call's Watch was cancelled."""


def first_line(error: BaseException) -> str:
    """A library's exception, shortened to fit inside one of our messages."""
    text = getattr(error, "strerror", None) or str(error)
    return text.strip().splitlines()[0] if text.strip() else type(error).__name__
