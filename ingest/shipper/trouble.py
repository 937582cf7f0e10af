"""Telling the operator what goes wrong, without filling the journal."""

import sys
import time

_REPEAT_SECONDS = 600
_said: dict[str, float] = {}


class Trouble(Exception):
    """Its text is all that the operator needs."""


class Down(Trouble):
    """The receiver takes nothing now."""

    def __init__(self, message: str, retry_after: float = 0) -> None:
        super().__init__(message)
        self.retry_after = retry_after


class ReceiverObjects(Trouble):
    """The receiver objects to something in this batch."""


class Oversize(ReceiverObjects):
    pass


def say(message: str) -> None:
    sys.stderr.write(f"daybook ship: {printable(message)}\n")
    sys.stderr.flush()


def complain(message: str) -> None:
    """Say it, unless it was said lately."""
    now = time.monotonic()
    if message not in _said or now - _said[message] > _REPEAT_SECONDS:
        if len(_said) > 10_000:
            _said.clear()
        _said[message] = now
        say(message)


def printable(text: str) -> str:
    return text if text.isprintable() else "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def cause(error: BaseException) -> str:
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}" if error.filename else error.strerror
    return str(error) or type(error).__name__
