"""The parts that the dashboard loads on their own."""

from dataclasses import replace
from typing import Any

from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import render
from django_htmx.http import HttpResponseClientRefresh

from customers.guards import shareable
from ingest.counting.dimensions import MEASURES
from ingest.frames.special_keys import OTHER
from reports import links
from reports.dashboard import cards, rows
from reports.dashboard.cards import Tab
from reports.dashboard.figures import change
from reports.dashboard.selection import Selection, selecting
from reports.engine import filters, report
from reports.engine.filters import Filter
from reports.engine.query import Query
from reports.engine.report import Report, Section
from reports.engine.sections import SECTIONS
from reports.output.charts import heat, series, world
from reports.wording import labels

VALUES_OFFERED = 50
COUNTRIES = 300  # more than there are


@shareable
@selecting
def card(request: HttpRequest, selection: Selection, name: str) -> HttpResponse:
    if (shown := selection.cards.get(name)) is None:
        raise Http404
    tab_name = shown.tab_name(request.GET.get(name))
    tab = shown.tabs[tab_name]
    answer = report.run(_query_for(tab, selection.query()))
    section = next(iter(answer.sections.values()))
    tabs = [(key, each, selection.link(**{name: key})) for key, each in shown.tabs.items()]
    cut = len(tabs) if len(tabs) <= cards.TABS_SHOWN + 1 else cards.TABS_SHOWN
    context = {
        "card": shown,
        "name": name,
        "tab_name": tab_name,
        "tab": tab,
        "tabs": tabs[:cut],
        "more_tabs": tabs[cut:],
        "in_menu": tab_name in list(shown.tabs)[cut:],
        "list_link": selection.link(sort=tab.measure or None),
        "section": section,
        "filtered": bool(answer.query.filters),
        **(_drawn(selection, tab, answer, section) if section.rows else {}),
    }
    return render(request, "dashboard/card.html", context)


def _query_for(tab: Tab, asked: Query) -> Query:
    only = tab.measure if tab.measure in MEASURES else "requests" if tab.measure else ""
    asked = replace(asked, sections=(tab.section,), order=tab.measure, only=only, limit=cards.ROWS, totals=False)
    if tab.section == "cities" and asked.filters:  # the same rows, without looking up coordinates
        return replace(asked, sections=(), by=("city",))
    if tab.look != "map":
        return asked
    # Finding the city of every visitor on earth would make a filtered map half as slow again.
    with_cities = not asked.filters or any(each.dimension in filters.PLACES for each in asked.filters)
    return replace(asked, sections=("countries", *["cities"] * with_cities), limit=COUNTRIES)


def _drawn(selection: Selection, tab: Tab, answer: Report, section: Section) -> dict[str, Any]:
    def link(name: str, key: str) -> str:
        return selection.link_with(str(Filter.exactly(name, key)))

    match tab.look:
        case "map":
            cities = answer.sections["cities"].rows if "cities" in answer.sections else []
            return {"world": world.world(section.rows, cities, tab.measure, link)}
        case "heat":
            week = heat.heat(section.rows, tab.measure)
            for cell in (cell for _day, cells in week for cell in cells if cell.shade):
                cell.link = selection.link_with(f"weekday={cell.weekday}", f"hour={cell.hour}")
            return {"heat": week}
        case "chart":
            points = series.points_of(section, answer.query, tab.measure)
            for point in points:
                point.link = link(section.kind.parts[0], point.key)
            return {"chart": series.laid_out(str(tab.title), points, tab.measure, columns=True)}
        case "table":
            return {"table": rows.linked(selection, section, section.kind.columns, _latest(section))}
    table = rows.linked(selection, section, [tab.measure], section.as_read()[: cards.ROWS + 3])
    if selection.comparison in ("previous", "year") and (earlier := selection.earlier(answer.query)):
        keys, ended = tuple(line.row["key"] for line in table.lines), selection.ended(answer.query)

        def values_in(asked: Query) -> dict[str, float]:
            found = section if asked == answer.query else None
            found = found or report.run(replace(asked, among=keys, limit=len(keys))).sections[section.kind.name]
            return {row["key"]: row[tab.measure] for row in found.rows}

        now, before = values_in(ended), values_in(earlier)
        for line in table.lines:
            line.change = change(now.get(line.row["key"], 0), before.get(line.row["key"], 0), tab.measure)
    return {"table": table}


def _latest(section: Section) -> list[report.Row]:
    """The last cohort has had no time to come back."""
    if section.order:
        return section.rows[: cards.ROWS - 1]
    known = [row for row in section.rows if row.get("after_1", 0) is not None] or section.rows
    return known[1 - cards.ROWS :]


@shareable
@selecting
def values(request: HttpRequest, selection: Selection) -> HttpResponse:
    """Suggestions for a filter's value."""
    dimension = filters.dimension_named(request.GET.get("of", ""))
    keys = list(dimension.choices)
    name = next((kind.name for kind in SECTIONS.values() if kind.parts == (dimension.name,) and kind.order), "")
    if name and not keys:
        asked = replace(selection.query(), filters=(), sections=(name,), limit=VALUES_OFFERED, totals=False)
        keys = [row["key"] for row in report.run(replace(asked, only="requests")).sections[name].rows]
    choices = [(key.replace("*", r"\*"), labels.of_key(key, dimension.name)) for key in keys if key != OTHER]
    return render(request, "dashboard/values.html", {"choices": choices})


@selecting
def sites(request: HttpRequest, selection: Selection) -> HttpResponse:
    """The choices in the site picker: those selected, then others that match the search."""
    others, more = links.sites_found(request, besides=selection.names)
    choices = [(name, name not in others, selection.link(vhost=name, find=None)) for name in selection.names + others]
    return render(request, "dashboard/sites.html", {"choices": choices, "more": more})


@shareable
@selecting
def arrived(request: HttpRequest, selection: Selection) -> HttpResponse:
    """Polled by the page that waits for data."""
    return HttpResponseClientRefresh() if selection.data else HttpResponse(status=204)
