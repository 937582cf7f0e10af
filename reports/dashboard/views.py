"""The dashboard's pages and the parts that they load."""

from collections.abc import Callable
from dataclasses import replace
from functools import wraps
from typing import Any, cast

from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import render
from django.utils.translation import gettext as _
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_safe
from django_htmx.http import HttpResponseClientRefresh

from customers.access import UnknownVhost, visible_vhosts
from customers.models import User
from reports import report
from reports.dashboard import cards, chart
from reports.dashboard.bar import bar
from reports.dashboard.figures import figures
from reports.dashboard.selection import Selection
from reports.query import BadQuery, parse_count

PAGE_ROWS = 100
SITES_OFFERED = 100
LIST_COLUMNS = ("pages", "visits", "requests", "bytes")


def selecting(view: Callable[..., HttpResponse]) -> Callable[..., HttpResponse]:
    """Hands the view what its URL selects, once the guard has passed it, and explains a refusal."""

    @never_cache
    @require_safe
    @wraps(view)
    def guarded(request: HttpRequest, **parts: str) -> HttpResponse:
        try:
            selection = Selection.of(cast(User, request.user), request.GET)
        except UnknownVhost:  # the page is the same for every name, forbidden or missing
            return render(request, "404.html", {"message": _("There is no such site among yours.")}, status=404)
        try:
            return view(request, selection, **parts)
        except BadQuery as error:
            return render(request, "dashboard/refused.html", {"bar": bar(selection, None), "error": error}, status=400)

    return guarded


@selecting
def dashboard(request: HttpRequest, selection: Selection) -> HttpResponse:
    if not selection.grants:
        return render(request, "dashboard/waiting.html")
    asked = selection.query()
    step = chart.step_for(asked)
    hourly = step == "hour"
    now = report.run(replace(asked, sections=("hour_of_day",) * hourly, timeline=None if hourly else step))
    context: dict[str, Any] = {"bar": bar(selection, asked), "notes": now.shortfalls.notes()}
    if selection.data is None:
        return render(request, "dashboard/waiting.html", context)
    # Today is not over, and would always look like a fall.
    earlier = asked.first != selection.today and asked.period_before()
    before = report.run(replace(earlier, sections=())).totals if earlier else {}
    plotted = chart.plottable(request.GET.get("plot"), step)
    context |= {
        "figures": figures(selection, now.totals, before),
        "plotted": plotted,
        "chart": chart.chart(selection, now, plotted),
        "cards": cards.CARDS,
        "data": None if now.totals["requests"] else selection.data,
        "all_time": selection.link_to_preset("all"),
    }
    return render(request, "dashboard/page.html", context)


@selecting
def card(request: HttpRequest, selection: Selection, name: str) -> HttpResponse:
    shown = _named(cards.CARDS, name)
    tab_name = shown.tab_name(request.GET.get(name))
    tab = shown.tabs[tab_name]
    answer = report.run(
        replace(selection.query(), sections=(tab.section,), order=tab.measure, limit=cards.ROWS, totals=False)
    )
    context: dict[str, Any] = {
        "card": shown,
        "name": name,
        "tab_name": tab_name,
        "tab": tab,
        "tabs": [(key, each, selection.link(**{name: key})) for key, each in shown.tabs.items()],
        "link": selection.link(),
        "section": answer.sections[tab.section],
    }
    if tab.section == "hour_of_day":
        context["chart"] = chart.laid_out(str(shown.title), chart.hours(answer, tab.measure), tab.measure)
    return render(request, "dashboard/card.html", context)


@selecting
def full_list(request: HttpRequest, selection: Selection, name: str) -> HttpResponse:
    tab = _named(cards.TABS, name)
    order = sort if (sort := request.GET.get("sort")) in LIST_COLUMNS else tab.measure
    page, search = parse_count(request.GET.get("page", "1"), _("page")), request.GET.get("q", "").strip()
    asked = replace(selection.query(), sections=(tab.section,), order=order, search=search, totals=False)
    section = report.run(replace(asked, limit=PAGE_ROWS, offset=(page - 1) * PAGE_ROWS)).sections[tab.section]
    context = {
        "bar": bar(selection, asked),
        "tab": tab,
        "section": section,
        "search": search,
        "order": order,
        "columns": [(column, selection.link(sort=column, page=None)) for column in LIST_COLUMNS],
        "without_search": selection.state(q=None, page=None),
        "back": selection.link(q=None, page=None, sort=None),
        "previous": page > 1 and selection.link(page=page - 1),
        "next": page * PAGE_ROWS < section.count and selection.link(page=page + 1),
    }
    return render(request, "dashboard/list.html", context)


@selecting
def sites(request: HttpRequest, selection: Selection) -> HttpResponse:
    """The choices in the site picker: those selected, then others that match the search."""
    search = request.GET.get("find", "").strip().lower().replace("\0", "")
    others = visible_vhosts(cast(User, request.user)).filter(name__contains=search).exclude(name__in=selection.names)
    names = list(others.values_list("name", flat=True)[: SITES_OFFERED + 1])
    choices = [
        (name, name in selection.names, selection.link(vhost=name, find=None))
        for name in selection.names + names[:SITES_OFFERED]
    ]
    return render(request, "dashboard/sites.html", {"choices": choices, "more": len(names) > SITES_OFFERED})


@selecting
def arrived(request: HttpRequest, selection: Selection) -> HttpResponse:
    """Polled by the page that waits for data."""
    return HttpResponseClientRefresh() if selection.data else HttpResponse(status=204)


def _named(table: dict[str, Any], name: str) -> Any:
    if name not in table:
        raise Http404
    return table[name]
