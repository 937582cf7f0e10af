"""The dashboard's pages."""

from dataclasses import replace
from typing import Any

from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import render
from django.utils.translation import gettext as _

from customers.access import visible_vhosts
from customers.guards import reader_of, shareable
from ingest.counting.dimensions import MEASURES
from reports.dashboard import business_panel, cards, landing, live, notes, rows, timeline
from reports.dashboard.bar import describe_bar
from reports.dashboard.figures import describe_figures
from reports.dashboard.selection import Selection, selecting
from reports.engine import query, report, shortfalls
from reports.engine.query import Query
from reports.engine.report import Report, Section
from reports.engine.sections import GROUPS, SECTIONS
from reports.engine.sections.lists import BREAKDOWN

PAGE_ROWS = 100


@shareable
def home(request: HttpRequest) -> HttpResponse:
    """Show the dashboard, or the page of all sites to a reader who has several and has chosen none."""
    if "vhost" not in request.GET and len(visible_vhosts(reader_of(request))[:2]) > 1:
        return landing.all_sites(request)
    return dashboard(request)


@selecting
def dashboard(request: HttpRequest, selection: Selection) -> HttpResponse:
    """Render the figures and the chart. The cards are empty boxes, which load on their own."""
    if not selection.grants:
        return render(request, "dashboard/waiting.html")
    asked = selection.query()
    step = timeline.choose_step(asked)
    freshness = live.find_freshness(selection, asked)
    now = report.run(replace(asked, sections=(step.section,), compared=True))
    if freshness and selection.data:
        # A live page says as of when it counts, so it needs no note that today is still being processed.
        now.shortfalls.pending_days = [day for day in now.shortfalls.pending_days if day < selection.today]
    context: dict[str, Any] = {
        "bar": describe_bar(selection, asked),
        "live": freshness,
        "notes": now.shortfalls.notes(),
    }
    if selection.data is None:
        return render(request, "dashboard/waiting.html", context)

    context |= _describe_overview(selection, asked, now)
    context["cards"] = {name: card for name, card in selection.cards.items() if _is_logged(card, now)}
    if not now.totals["requests"]:
        if asked.filters:
            context["unmatched"] = True
        else:
            context["data"] = selection.data
            context["all_time"] = selection.link_to_preset("all")
    return render(request, "dashboard/page.html", context)


def _describe_overview(selection: Selection, asked: Query, now: Report) -> dict[str, Any]:
    """Return the context for the figures, the chart, its notes and the business panel."""
    step = timeline.choose_step(asked)
    # The figures need only the earlier period's totals. The chart needs its steps too, if it draws a second line.
    earlier_sections = (step.section,) if selection.compares_everything else ()
    earlier = selection.find_earlier(replace(asked, sections=earlier_sections))
    before = report.run(earlier) if earlier else None
    overlaid = before if selection.compares_everything else None
    plotted = timeline.choose_measure(selection.parameters.get("plot"), step)
    pinned = [] if selection.is_public else notes.find_notes(asked)
    chart = timeline.draw_chart(selection, now, overlaid, plotted, pinned)
    context: dict[str, Any] = {
        "figures": describe_figures(selection, now, before),
        "plotted": plotted,
        "chart": chart,
        "pinned": pinned,
    }
    if not selection.is_public:
        context["business"] = business_panel.build_panel(selection, asked, chart)
    return context


def _is_logged(card: cards.Card, now: Report) -> bool:
    """Say whether the period's logs have the fact that the card needs, if it needs any."""
    return not card.needs or bool(now.logged.get(card.needs))


@shareable
@selecting
def full_list(request: HttpRequest, selection: Selection, name: str) -> HttpResponse:
    """Render one page of a section, or of a breakdown, that can be searched and sorted."""
    if name not in (*SECTIONS, BREAKDOWN):
        raise Http404
    sections: tuple[str, ...] = (name,)
    by: tuple[str, ...] = ()
    if name == BREAKDOWN:
        sections = ()
        by = query.parse_breakdown(request.GET.getlist("by"))
        if not by:
            raise query.BadQuery(_("Pick one or two dimensions to break down by."))
    page = query.parse_count(request.GET.get("page", "1"), _("page"))
    search = request.GET.get("q", "").strip()
    asked = replace(
        selection.query(),
        sections=sections,
        by=by,
        search=search,
        order=request.GET.get("sort", ""),
        limit=PAGE_ROWS,
        offset=(page - 1) * PAGE_ROWS,
        totals=False,
        paged=True,
    )
    section = report.run(asked).sections[name]
    if section.kind.columns == ("visits",):
        section.order = section.order.replace("requests", "visits")  # they are equal in such a list
    table = rows.make_linked_table(selection, section, _choose_columns(section))
    state = selection.state
    context = {
        "bar": describe_bar(selection, asked),
        "notes": shortfalls.find_shortfalls(asked).notes(),
        "explanation": cards.TABS[name].explanation if name in cards.TABS else "",
        "section": section,
        "table": table,
        "sort_links": [(column, state.link(sort=column, page=None)) for column in table.columns],
        "groups": selection.keep_shown(GROUPS),
        "search": search,
        "by": [*(by or section.kind.parts), "", ""][:2],  # for the two fields of the form "Break down"
        "without_search": state.fields(q=None, page=None),
        "without_list": state.fields(q=None, page=None, sort=None, by=None),
        "back": state.link(q=None, page=None, sort=None, by=None),
    }
    if page > 1:
        context["previous"] = state.link(page=page - 1)
    if page * PAGE_ROWS < section.count:
        context["next"] = state.link(page=page + 1)
    return render(request, "dashboard/list.html", context)


def _choose_columns(section: Section) -> list[str]:
    """Return a full list's columns: the section's own, its traffic where that is known, and the one it is sorted by."""
    columns = list(section.kind.columns)
    if columns == ["visits"]:
        columns.append("bytes")
    elif section.kind.listing and columns[0] in MEASURES:
        columns += ["requests", "bytes"]
    if section.order:
        columns.append(section.order)
    return list(dict.fromkeys(columns))
