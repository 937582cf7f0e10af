"""What the dashboard and the page of errors share: their state in the URL, and the site picker's choices."""

from collections.abc import Collection
from typing import Any

from django.http import HttpRequest, QueryDict

from customers.access import visible_vhosts
from customers.guards import reader_of

SITES_OFFERED = 100


def changed(parameters: QueryDict, changes: dict[str, Any]) -> list[tuple[str, str]]:
    """A URL's parameters, with some changed, or dropped by None."""
    state = dict(parameters.lists()) | changes
    lists = {name: values if isinstance(values, list) else [values] for name, values in state.items()}
    return [(name, str(value)) for name, values in lists.items() for value in values if value is not None]


def sites_found(request: HttpRequest, besides: Collection[str] = ()) -> tuple[list[str], bool]:
    """The reader's vhosts that match what was typed, and whether there are more."""
    text = request.GET.get("find", "").strip().lower().replace("\0", "")
    found = visible_vhosts(reader_of(request)).filter(name__contains=text).exclude(name__in=besides)
    names = list(found.values_list("name", flat=True)[: SITES_OFFERED + 1])
    return names[:SITES_OFFERED], len(names) > SITES_OFFERED
