"""The bar at the top of a report: its sites and its period."""

from typing import Any

from django.utils.translation import gettext as _

from reports.dashboard import periods
from reports.dashboard.periods import PRESETS
from reports.dashboard.selection import Selection
from reports.query import Query


def bar(selection: Selection, asked: Query | None) -> dict[str, Any]:
    """Without a query (its range was refused), the bar still lets one pick another."""
    context: dict[str, Any] = {
        "sites": selection.names,
        "zones": ", ".join(dict.fromkeys(grant.vhost.zone for grant in selection.grants)),
        "link": selection.link(page=None),
        "without_sites": selection.state(vhost=None, page=None),
        "without_period": selection.state(period=None, page=None, **{"from": None, "to": None}),
        "title": _("Pick a period"),
        "presets": [
            {"preset": preset, "link": selection.link_to_preset(name), "current": name == selection.preset}
            for name, preset in PRESETS.items()
        ],
    }
    if asked is None:
        return context
    days = periods.describe(asked.first, asked.last)
    by_months = selection.preset in ("month", "12m")
    earlier, later = (periods.stepped(asked.first, asked.last, way, by_months=by_months) for way in (-1, 1))
    horizon = max(selection.today, selection.data[1]) if selection.data else selection.today
    return context | {
        "title": PRESETS[selection.preset].title if selection.preset else days,
        "days": days,
        "first": asked.first.isoformat(),
        "last": asked.last.isoformat(),
        "earlier": earlier and selection.link_to_days(earlier),
        "later": later and later[0] <= horizon and selection.link_to_days(later),
    }
