"""The bar at the top of a report: its sites, its period and its filters."""

from typing import TYPE_CHECKING, Any

from django.utils.http import urlencode
from django.utils.translation import gettext as _
from django.utils.translation import gettext_lazy

from ingest.counting.dimensions import GROUPS
from reports.engine import filters
from reports.engine.query import BadQuery, Query
from reports.wording import periods
from reports.wording.periods import PRESETS

if TYPE_CHECKING:
    from reports.dashboard.selection import Selection

COMPARISONS = {
    "previous": gettext_lazy("Previous period"),
    "year": gettext_lazy("A year before"),
    "off": gettext_lazy("No comparison"),
}


def bar(selection: "Selection", asked: Query | None) -> dict[str, Any]:
    """Without a query (its range was refused), the bar still lets one pick another."""
    context: dict[str, Any] = {
        "sites": selection.names,
        "zones": ", ".join(dict.fromkeys(grant.vhost.zone for grant in selection.grants)),
        "link": selection.link(page=None),
        "sites_with_errors": urlencode([("vhost", grant.vhost.name) for grant in selection.grants if grant.raw]),
        "without_sites": selection.state(vhost=None, page=None),
        "without_period": selection.state(period=None, page=None, **{"from": None, "to": None}),
        "state": selection.state(page=None),
        "pills": _pills(selection),
        "comparison": COMPARISONS.get(selection.comparison),
        "comparisons": [
            (title, selection.link(compare=name), name == selection.comparison) for name, title in COMPARISONS.items()
        ],
        **filter_choices(),
        "dimensions": selection.among(GROUPS),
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
    compared, link_to_days = selection.earlier(asked), selection.days_linker()
    return context | {
        "compared": compared and periods.describe(compared.first, compared.last),
        "without_today": selection.ended(asked) != asked,
        "export": selection.link(
            period=None,
            page=None,
            sections=list(asked.sections) if asked.paged else None,
            **{"from": asked.first, "to": asked.last},
        ),
        "title": PRESETS[selection.preset].title if selection.preset else days,
        "days": days,
        "first": asked.first.isoformat(),
        "last": asked.last.isoformat(),
        "earlier": earlier and link_to_days(earlier),
        "later": later and later[0] <= horizon and link_to_days(later),
    }


def filter_choices() -> dict[str, Any]:
    return {"dimensions": GROUPS, "operators": filters.OPERATORS}


def _pills(selection: "Selection") -> list[tuple[str, str]]:
    """Each filter in words, with the link that takes it away. One that was refused can be taken away too."""
    texts, pills = list(dict.fromkeys(filter(str.strip, selection.parameters.getlist("filter")))), []
    for text in texts[: filters.MOST_FILTERS + 1]:
        try:
            words = filters.parse([text])[0].in_words()
        except BadQuery:
            words = text
        pills.append((words, selection.link(page=None, filter=[other for other in texts if other != text])))
    return pills
