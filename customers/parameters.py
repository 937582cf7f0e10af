"""The check for misspelt query parameters, which the API and the intake share."""

from collections.abc import Iterable, Sequence

LONGEST_QUOTE = 50  # characters of a wrong name that the message repeats


class UnknownParameter(Exception):
    """A request has a parameter that its address doesn't take. The message is for whoever sent it."""


def refuse_unknown_parameters(given: Iterable[str], known: Sequence[str], *, prefix: str = "") -> None:
    """Raise UnknownParameter for the first given name that is not known.

    With a prefix, such as "label.", every name that begins with it is known too.
    """
    choices = list(known)
    if prefix:
        choices.append(f"{prefix}NAME")
    for name in given:
        if name in known or (prefix and name.startswith(prefix)):
            continue
        raise UnknownParameter(f"There is no parameter “{name[:LONGEST_QUOTE]}”. Choose from: {', '.join(choices)}.")
