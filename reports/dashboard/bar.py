"""The bar at the top of a report: its sites, its period and its filters."""

from typing import TYPE_CHECKING, Any

from django.utils.http import urlencode
from django.utils.translation import gettext as _
from django.utils.translation import gettext_lazy

from ingest.counting.dimensions import GROUPS
from reports.engine import filters
from reports.engine.query import BadQuery, Query
from reports.links import NO_PERIOD
from reports.wording import periods
from reports.wording.periods import PRESETS

if TYPE_CHECKING:
    from reports.dashboard.selection import Selection

COMPARISONS = {
    "previous": gettext_lazy("Previous period"),
    "year": gettext_lazy("A year before"),
    "off": gettext_lazy("No comparison"),
}


def describe_bar(selection: "Selection", asked: Query | None) -> dict[str, Any]:
    """Return the bar's context. Without a query (its range was refused), the bar still lets one pick another."""
    state = selection.state
    comparisons = [
        (title, state.link(compare=name), name == selection.comparison) for name, title in COMPARISONS.items()
    ]
    presets = [
        {"preset": preset, "link": selection.link_to_preset(name), "current": name == selection.preset}
        for name, preset in PRESETS.items()
    ]
    context: dict[str, Any] = {
        "sites": selection.names,
        "zones": ", ".join(dict.fromkeys(grant.vhost.zone for grant in selection.grants)),
        "link": state.link(page=None),
        "sites_with_errors": urlencode([("vhost", grant.vhost.name) for grant in selection.grants if grant.raw]),
        "without_sites": state.fields(vhost=None, page=None),
        "without_period": state.fields(page=None, **NO_PERIOD),
        "state": state.fields(page=None),
        "pills": _describe_filters(selection),
        "comparison": COMPARISONS.get(selection.comparison),
        "comparisons": comparisons,
        "operators": filters.OPERATORS,
        "dimensions": selection.keep_shown(GROUPS),
        "title": _("Pick a period"),
        "presets": presets,
    }
    if asked is not None:
        context |= _describe_period(selection, asked)
        context |= _link_to_neighbours(selection, asked)
    return context


def _describe_period(selection: "Selection", asked: Query) -> dict[str, Any]:
    days = periods.describe(asked.first, asked.last)
    # The report form takes days, not the name of a period. From a full list, it starts with that list's section.
    sections = list(asked.sections) if asked.paged else None
    export = selection.state.link(period=None, page=None, sections=sections, **{"from": asked.first, "to": asked.last})
    context = {
        "without_today": selection.cut_to_ended_days(asked) != asked,
        "export": export,
        "title": PRESETS[selection.preset].title if selection.preset else days,
        "days": days,
        "first": asked.first.isoformat(),
        "last": asked.last.isoformat(),
    }
    compared = selection.find_earlier(asked)
    if compared:
        context["compared"] = periods.describe(compared.first, compared.last)
    return context


def _link_to_neighbours(selection: "Selection", asked: Query) -> dict[str, str]:
    """Return the links of the two arrows. None leads beyond both today and the last day that has data."""
    by_months = selection.preset in ("month", "12m")
    earlier = periods.step_range(asked.first, asked.last, -1, by_months=by_months)
    later = periods.step_range(asked.first, asked.last, 1, by_months=by_months)
    horizon = selection.today
    if selection.data:
        horizon = max(horizon, selection.data[1])
    link_to_days = selection.make_days_linker()
    links = {}
    if earlier:
        links["earlier"] = link_to_days(earlier)
    if later and later[0] <= horizon:
        links["later"] = link_to_days(later)
    return links


def _describe_filters(selection: "Selection") -> list[tuple[str, str]]:
    """Return each filter in words, with the link that takes it away. One that was refused can be taken away too."""
    texts = list(dict.fromkeys(text for text in selection.parameters.getlist("filter") if text.strip()))
    pills = []
    for text in texts[: filters.MOST_FILTERS + 1]:
        try:
            words = filters.parse([text])[0].in_words()
        except BadQuery:
            words = text
        others = [other for other in texts if other != text]
        pills.append((words, selection.state.link(page=None, filter=others)))
    return pills
