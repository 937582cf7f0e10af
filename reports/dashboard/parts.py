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
from reports.dashboard.figures import describe_change
from reports.dashboard.selection import Selection, selecting
from reports.engine import filters, report
from reports.engine.filters import Filter
from reports.engine.query import Query
from reports.engine.report import Report, Section
from reports.engine.sections import SECTIONS
from reports.output import tables
from reports.output.charts import heat, series, world
from reports.wording import labels

VALUES_OFFERED = 50
COUNTRIES = 300  # more than there are


@shareable
@selecting
def card(request: HttpRequest, selection: Selection, name: str) -> HttpResponse:
    """Render the inside of a card, with the tab that the URL chooses."""
    shown = selection.cards.get(name)
    if shown is None:
        raise Http404
    tab_name = shown.choose_tab(request.GET.get(name))
    tab = shown.tabs[tab_name]
    answer = report.run(_narrow_to_tab(selection.query(), tab))
    section = next(iter(answer.sections.values()))
    tabs = [(key, each, selection.state.link(**{name: key})) for key, each in shown.tabs.items()]
    before_menu = cards.TABS_SHOWN
    if len(tabs) <= cards.TABS_SHOWN + 1:  # a menu with one tab would save no room
        before_menu = len(tabs)
    context = {
        "card": shown,
        "name": name,
        "tab_name": tab_name,
        "tab": tab,
        "tabs": tabs[:before_menu],
        "more_tabs": tabs[before_menu:],
        "in_menu": tab_name in list(shown.tabs)[before_menu:],
        "list_link": selection.state.link(sort=tab.measure or None),
        "section": section,
        "filtered": bool(answer.query.filters),
    }
    if section.rows:
        context |= _draw_tab(selection, tab, answer, section)
    return render(request, "dashboard/card.html", context)


def _narrow_to_tab(asked: Query, tab: Tab) -> Query:
    """Return the query that counts only what this tab shows."""
    only = tab.measure
    if tab.measure and tab.measure not in MEASURES:  # such as a mean, which comes with the requests
        only = "requests"
    asked = replace(asked, sections=(tab.section,), order=tab.measure, only=only, limit=cards.ROWS, totals=False)
    if tab.section == "cities" and asked.filters:  # the same rows, without looking up coordinates
        return replace(asked, sections=(), by=("city",))
    if tab.look != "map":
        return asked
    # Finding the city of every visitor on earth would make a filtered map half as slow again.
    if asked.filters and not any(each.dimension in filters.PLACES for each in asked.filters):
        return replace(asked, sections=("countries",), limit=COUNTRIES)
    return replace(asked, sections=("countries", "cities"), limit=COUNTRIES)


def _draw_tab(selection: Selection, tab: Tab, answer: Report, section: Section) -> dict[str, Any]:
    """Return the context for the tab's map, heat map, chart or table. Their parts link to filtered dashboards."""

    def link_to_value(dimension: str, key: str) -> str:
        return selection.link_with(str(Filter.exactly(dimension, key)))

    match tab.look:
        case "map":
            cities = answer.sections["cities"].rows if "cities" in answer.sections else []
            return {"world": world.make_world_map(section.rows, cities, tab.measure, link_to_value)}
        case "heat":
            week = heat.make_heat_map(section.rows, tab.measure)
            for _day, cells in week:
                for cell in cells:
                    if cell.shade:
                        cell.link = selection.link_with(f"weekday={cell.weekday}", f"hour={cell.hour}")
            return {"heat": week}
        case "chart":
            points = series.make_points(section, answer.query, tab.measure)
            for point in points:
                point.link = link_to_value(section.kind.parts[0], point.key)
            return {"chart": series.lay_out_chart(str(tab.title), points, tab.measure, columns=True)}
        case "table":
            shown = _choose_table_rows(section)
            return {"table": rows.make_linked_table(selection, section, section.kind.columns, shown)}
    table = rows.make_linked_table(selection, section, [tab.measure], section.as_read()[: cards.ROWS + 3])
    if selection.compares_everything:
        _add_changes(table, selection, answer.query, section, tab.measure)
    return {"table": table}


def _add_changes(table: tables.Table, selection: Selection, asked: Query, section: Section, measure: str) -> None:
    """Give each line of a ranking its change since the earlier period. `section` is the answer to `asked`."""
    earlier = selection.find_earlier(asked)
    if not earlier:
        return
    keys = tuple(line.row["key"] for line in table.lines)

    def read_values(period: Query) -> dict[str, float]:
        found = section
        if period != asked:
            found = report.run(replace(period, among=keys, limit=len(keys))).sections[section.kind.name]
        return {row["key"]: row[measure] for row in found.rows}

    now = read_values(selection.cut_to_ended_days(asked))
    before = read_values(earlier)
    for line in table.lines:
        key = line.row["key"]
        line.change = describe_change(now.get(key, 0), before.get(key, 0), measure)


def _choose_table_rows(section: Section) -> list[report.Row]:
    """Return the rows that fit on a card: the top ones of a ranking, or the latest of a list by date."""
    room = cards.ROWS - 1
    if section.order:
        return section.rows[:room]
    # The last cohort has had no time to come back, and is left out unless it is the only one.
    known = [row for row in section.rows if row.get("after_1", 0) is not None]
    return (known or section.rows)[-room:]


@shareable
@selecting
def values(request: HttpRequest, selection: Selection) -> HttpResponse:
    """Render suggestions for a filter's value: the dimension's fixed choices, or else its most frequent values."""
    dimension = filters.find_dimension(request.GET.get("of", ""))
    keys = list(dimension.choices) or _find_frequent_values(selection, dimension.name)
    choices = []
    for key in keys:
        if key != OTHER:
            literal = key.replace("*", r"\*")  # in a filter, a bare * stands for any text
            choices.append((literal, labels.label_key(key, dimension.name)))
    return render(request, "dashboard/values.html", {"choices": choices})


def _find_frequent_values(selection: Selection, dimension: str) -> list[str]:
    """Return the top keys of the section that ranks this dimension, if there is one, without the page's filters."""
    for kind in SECTIONS.values():
        if kind.parts == (dimension,) and kind.order:
            asked = replace(selection.query(), filters=(), sections=(kind.name,), limit=VALUES_OFFERED, totals=False)
            section = report.run(replace(asked, only="requests")).sections[kind.name]
            return [row["key"] for row in section.rows]
    return []


@selecting
def sites(request: HttpRequest, selection: Selection) -> HttpResponse:
    return links.render_site_choices(request, selection.state, ticked=selection.names)


@shareable
@selecting
def arrived(request: HttpRequest, selection: Selection) -> HttpResponse:
    """Have the page that waits for data reload itself, once there is some."""
    if selection.data:
        return HttpResponseClientRefresh()
    return HttpResponse(status=204)
