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
from reports.dashboard.bar import bar
from reports.dashboard.figures import figures
from reports.dashboard.selection import Selection, selecting
from reports.engine import query, report, shortfalls
from reports.engine.sections import GROUPS, SECTIONS
from reports.engine.sections.lists import BREAKDOWN

PAGE_ROWS = 100


@shareable
def home(request: HttpRequest) -> HttpResponse:
    if "vhost" not in request.GET and len(visible_vhosts(reader_of(request))[:2]) > 1:
        return landing.all_sites(request)
    return dashboard(request)


@selecting
def dashboard(request: HttpRequest, selection: Selection) -> HttpResponse:
    if not selection.grants:
        return render(request, "dashboard/waiting.html")
    asked = selection.query()
    step, current = timeline.step_for(asked), live.of(selection, asked)
    now = report.run(replace(asked, sections=(step.section,), compared=True))
    if current and selection.data:  # it says as of when
        now.shortfalls.pending_days = [day for day in now.shortfalls.pending_days if day < selection.today]
    context: dict[str, Any] = {"bar": bar(selection, asked), "live": current, "notes": now.shortfalls.notes()}
    if selection.data is None:
        return render(request, "dashboard/waiting.html", context)
    overlaid = selection.comparison in ("previous", "year")
    earlier = selection.earlier(replace(asked, sections=(step.section,) * overlaid))
    before = report.run(earlier) if earlier else None
    plotted = timeline.plottable(request.GET.get("plot"), step)
    pinned = [] if selection.is_public else notes.within(asked)
    context |= {
        "figures": figures(selection, now, before),
        "plotted": plotted,
        "chart": timeline.chart(selection, now, before if overlaid else None, plotted, pinned),
        "pinned": pinned,
        "cards": {name: card for name, card in selection.cards.items() if now.logged.get(card.needs, not card.needs)},
        "data": None if now.totals["requests"] or asked.filters else selection.data,
        "unmatched": bool(asked.filters) and not now.totals["requests"],
        "all_time": selection.link_to_preset("all"),
    }
    context["business"] = None if selection.is_public else business_panel.of(selection, asked, context["chart"])
    return render(request, "dashboard/page.html", context)


@shareable
@selecting
def full_list(request: HttpRequest, selection: Selection, name: str) -> HttpResponse:
    if name not in (*SECTIONS, BREAKDOWN):
        raise Http404
    by = query.parse_breakdown(request.GET.getlist("by")) if name == BREAKDOWN else ()
    if name == BREAKDOWN and not by:
        raise query.BadQuery(_("Pick one or two dimensions to break down by."))
    page, search = query.parse_count(request.GET.get("page", "1"), _("page")), request.GET.get("q", "").strip()
    asked = replace(selection.query(), sections=(name,) * (not by), by=by, search=search, totals=False, paged=True)
    asked = replace(asked, order=request.GET.get("sort", ""), limit=PAGE_ROWS, offset=(page - 1) * PAGE_ROWS)
    section = report.run(asked).sections[name]
    columns = section.kind.columns
    if columns == ("visits",):
        columns, section.order = ("visits", "bytes"), section.order.replace("requests", "visits")  # they are equal
    elif section.kind.listing and columns[0] in MEASURES:
        columns = tuple(dict.fromkeys([*columns, "requests", "bytes"]))
    table = rows.linked(selection, section, list(dict.fromkeys(filter(None, [*columns, section.order]))))
    context = {
        "bar": bar(selection, asked),
        "notes": shortfalls.of(asked).notes(),
        "explanation": cards.TABS[name].explanation if name in cards.TABS else "",
        "section": section,
        "table": table,
        "sort_links": [(column, selection.link(sort=column, page=None)) for column in table.columns],
        "groups": selection.among(GROUPS),
        "search": search,
        "by": [*(by or section.kind.parts), "", ""][:2],
        "without_search": selection.state(q=None, page=None),
        "without_list": selection.state(q=None, page=None, sort=None, by=None),
        "back": selection.link(q=None, page=None, sort=None, by=None),
        "previous": page > 1 and selection.link(page=page - 1),
        "next": page * PAGE_ROWS < section.count and selection.link(page=page + 1),
    }
    return render(request, "dashboard/list.html", context)
