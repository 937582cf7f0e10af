"""What a vhost may be called. Names in logs come from clients, so one spelling is kept of each."""

import re

DEFAULT = "default"  # takes the lines that name no vhost
UNASSIGNED = "unassigned"  # takes the lines that no other vhost may have; never a customer's

# Both patterns mean the same to Python and to Polars.
DOT_AND_PORT = r"\.?(:[0-9]*)?$"
VALID = r"^([a-z0-9_][a-z0-9_.-]{0,252}|\[[0-9a-f:.]{2,45}\])$"


def normalise(name: str) -> str:
    return re.sub(DOT_AND_PORT, "", name.strip().lower(), count=1)


def is_valid(name: str) -> bool:
    return re.fullmatch(VALID, name) is not None
