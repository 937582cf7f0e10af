"""What a vhost and its zone may be called. Names in logs come from clients, so one spelling is kept of each."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cache
from zoneinfo import available_timezones

DEFAULT = "default"  # takes the lines that name no vhost
UNASSIGNED = "unassigned"  # takes the lines that no other vhost may have; never a customer's
ERASED = "(erased)"  # in place of the name of a hit or an event that is erased

# Both patterns mean the same to Python and to Polars.
DOT_AND_PORT = r"\.?(:[0-9]*)?$"
VALID = r"^([a-z0-9_][a-z0-9_.-]{0,252}|\[[0-9a-f:.]{2,45}\])$"


@cache
def zones() -> frozenset[str]:
    """Return the names of the time zones, less two that Python lists and Polars refuses."""
    return frozenset(available_timezones() - {"Factory", "localtime"})


def normalise(name: str) -> str:
    """Return a name in lower case, without its port and its final dot."""
    return re.sub(DOT_AND_PORT, "", name.strip().lower(), count=1)


def is_valid(name: str) -> bool:
    return re.fullmatch(VALID, name) is not None


def is_wildcard(name: str) -> bool:
    """Say whether a name is a valid wildcard: it has one *, which stands for any text, and a dot."""
    return name.count("*") == 1 and "." in name and is_valid(name.replace("*", "x"))


def overlapping(wildcards: Iterable[str], others: Iterable[str]) -> Iterator[tuple[str, str]]:
    """Yield each wildcard with each of the other names that it overlaps.

    To avoid trying every pair, wildcards are looked up by the text after their *. So another wildcard is found only if
    its own such text is no shorter.
    """
    by_end = defaultdict(list)
    for wildcard in wildcards:
        by_end[wildcard.partition("*")[2]].append(wildcard)
    if not by_end:
        return
    for other in others:
        end = other.rpartition("*")[2]
        for start in range(len(end) + 1):
            for wildcard in by_end.get(end[start:], ()):
                if _overlap(wildcard, other):
                    yield wildcard, other


def _overlap(wildcard: str, other: str) -> bool:
    """Say whether some name fits both the wildcard and the other name, which may be a wildcard too."""
    start, _, end = wildcard.partition("*")
    if "*" not in other:
        return other.startswith(start) and other[len(start) :].endswith(end)
    other_start, _, other_end = other.partition("*")
    starts_fit = start.startswith(other_start) or other_start.startswith(start)
    ends_fit = end.endswith(other_end) or other_end.endswith(end)
    return starts_fit and ends_fit
