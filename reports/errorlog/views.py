"""The page of errors, its parts and its download."""

import zlib
from collections.abc import Callable
from dataclasses import dataclass
from datetime import date, datetime, timedelta
from functools import wraps
from typing import Any

from django.http import HttpRequest, HttpResponse, QueryDict, StreamingHttpResponse
from django.http.response import HttpResponseBase
from django.shortcuts import render
from django.urls import reverse
from django.utils import timezone
from django.utils.formats import date_format
from django.utils.http import urlencode
from django.utils.translation import gettext as _
from django.utils.translation import gettext_lazy
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_safe

from customers.access import UnknownVhost
from customers.guards import AccessRefused, reader_of
from ingest.upkeep import retention
from reports import links
from reports.dashboard.selection import no_such_site
from reports.engine.query import parse_count
from reports.errorlog import overview, query
from reports.errorlog.overview import Overview
from reports.errorlog.query import ErrorQuery, Sites
from reports.errorlog.search import FoundEvent, Search
from reports.output.charts import series
from reports.output.charts.series import Point
from reports.wording.exceptions import BadQuery, ForStaff

PAGE_EVENTS, PAGE_GROUPS = 100, 50
FIRST_LINE = 400  # characters that show before an event is unfolded
LONGEST_SHOWN = 30_000
PERIODS = {
    "hour": (gettext_lazy("Last hour"), timedelta(hours=1)),
    "day": (gettext_lazy("Last 24 hours"), timedelta(1)),
    "7d": (gettext_lazy("Last 7 days"), timedelta(7)),
    "30d": (gettext_lazy("Last 30 days"), timedelta(30)),
    "": (gettext_lazy("All time"), None),
}
CHOICES = {"level": gettext_lazy("Level"), "server": gettext_lazy("Server"), "file": gettext_lazy("File")}
_NO_PERIOD = dict.fromkeys(["period", "from", "to"])


@dataclass
class Asked:
    sites: Sites
    parameters: QueryDict

    def query(self) -> ErrorQuery:
        get, each = self.parameters.get, self.parameters.getlist
        if (period := get("period", "")) not in PERIODS:
            raise BadQuery(_("There is no period “%(name)s”. Pick one from the list.") % {"name": period})
        first, last = get("from", ""), get("to", "")
        if length := PERIODS[period][1]:
            now = timezone.now()
            first, last = (f"{t.astimezone(self.sites.zone):%FT%H:%M}" for t in (now - length, now + timedelta(1)))
        chosen = {"levels": each("level"), "servers": each("server"), "files": each("file")}
        return query.parse(self.sites, first, last, search=get("q", ""), group=get("group", ""), **chosen)

    def state(self, **changes: Any) -> list[tuple[str, str]]:
        """Any change goes back to the first page."""
        return [pair for pair in links.changed(self.parameters, {"before": None, "page": None} | changes) if pair[1]]

    def link(self, **changes: Any) -> str:
        return f"{reverse('errors')}?{urlencode(self.state(**changes))}"


def asking(view: Callable[[HttpRequest, Asked], HttpResponseBase]) -> Callable[[HttpRequest], HttpResponseBase]:
    """Hands the view what its URL asks for, once the guard has passed it, and explains a refusal."""

    @never_cache
    @require_safe
    @wraps(view)
    def guarded(request: HttpRequest) -> HttpResponseBase:
        try:
            sites = Sites.of(reader_of(request), request.GET.getlist("vhost"), unplaced="unplaced" in request.GET)
        except UnknownVhost:
            return no_such_site(request)
        except ForStaff as error:
            raise AccessRefused(str(error)) from None
        asked = Asked(sites, request.GET)
        with timezone.override(sites.zone):
            try:
                return view(request, asked)
            except BadQuery as error:
                page = "dashboard/refused_part.html" if "HX-Request" in request.headers else "errorlog/page.html"
                return render(request, page, {**_frame(asked), "error": error}, status=error.status)

    return guarded


@asking
def page(request: HttpRequest, asked: Asked) -> HttpResponse:
    search = Search(asked.query())
    if request.GET.get("view") != "groups":
        return render(request, "errorlog/page.html", _frame(asked) | _events(asked, search))
    number = parse_count(request.GET.get("page", "1"), _("page"))
    counted = overview.of(search, PAGE_GROUPS, (number - 1) * PAGE_GROUPS)
    context = {
        "groups": [(group, asked.link(group=group.id, view=None), _bars(group.trend)) for group in counted.groups],
        "previous": number > 1 and asked.link(page=number - 1),
        "next": number * PAGE_GROUPS < counted.group_count and asked.link(page=number + 1),
    }
    return render(request, "errorlog/page.html", _frame(asked) | _overview(asked, counted) | context)


@asking
def events_part(request: HttpRequest, asked: Asked) -> HttpResponse:
    """Polled by the live page, which says what it shows. Nothing is sent while that is still right."""
    context = _events(asked, Search(asked.query()))
    if request.headers.get("Daybook-Shown") == context["shown"]:
        return HttpResponse(status=204)
    return render(request, "errorlog/events.html", _frame(asked) | context)


@asking
def overview_part(request: HttpRequest, asked: Asked) -> HttpResponse:
    return render(request, "errorlog/overview.html", _overview(asked, overview.of(Search(asked.query()))))


@asking
def sites_part(request: HttpRequest, asked: Asked) -> HttpResponse:
    names, more = links.sites_found(request)
    choices = [(name, asked.link(vhost=name, unplaced=None, find=None)) for name in names]
    return render(request, "errorlog/sites.html", {"choices": choices, "more": more})


@asking
def download(request: HttpRequest, asked: Asked) -> HttpResponseBase:
    blocks = ("".join(f"{event}\n" for event in events) for events in Search(asked.query()).in_order())
    response = StreamingHttpResponse(blocks, content_type="text/plain; charset=utf-8")
    response["Content-Disposition"] = 'attachment; filename="errors.log"'
    return response


def _frame(asked: Asked) -> dict[str, Any]:
    get, sites = asked.parameters.get, asked.sites
    names = [grant.vhost.name for grant in sites.grants] if get("vhost") else []
    first, last = get("from", ""), get("to", "")
    start, end = _filled(first, "T00:00"), _filled(last, "T23:59")
    times = f"{start} – {end.removeprefix(start[:11]) if start else end}".replace("T", " ")
    grouped, live = get("view") == "groups", bool(get("live"))
    return {
        "names": names,
        "title": " + ".join([*names, *[_("No site")] * ("unplaced" in asked.parameters)]) or _("All sites"),
        "zone": sites.zone.key,
        "kept_days": retention.days_of_errors(),
        "hidden_before": [(grant.vhost.name, grant.since) for grant in sites.grants if grant.since > date.min],
        "state": f"?{urlencode(asked.state())}",
        "all_sites": asked.link(vhost=None, unplaced=None),
        "unplaced": asked.link(vhost=None, unplaced=1),
        "dashboard": f"{reverse('dashboard')}?{urlencode({'vhost': names}, doseq=True)}",
        "period": times if first or last else PERIODS.get(get("period", ""), PERIODS[""])[0],
        "periods": [(title, asked.link(**_NO_PERIOD | {"period": name})) for name, (title, _n) in PERIODS.items()],
        "first": start,
        "last": end,
        "without_period": asked.state(**_NO_PERIOD),
        "search": get("q", ""),
        "without_search": asked.state(q=None),
        "without_group": f"?{urlencode(asked.state(group=None))}",
        "whole_group": get("group") and asked.link(group=None),
        "grouped": grouped,
        "tabs": [
            (_("Events"), asked.link(view=None), not grouped),
            (_("Grouped"), asked.link(view="groups", live=None), grouped),
        ],
        "live": live and not grouped and not get("before"),
        "toggle_live": asked.link(live=None) if live else asked.link(live=1, view=None, to=None),
    }


def _filled(moment: str, clock: str) -> str:
    return moment + clock[len(moment) - 10 :] if len(moment) >= 10 else moment


def _events(asked: Asked, search: Search) -> dict[str, Any]:
    before = query.parse_place(asked.parameters.get("before", ""))
    events = search.newest(PAGE_EVENTS + 1, before)
    shown = events[:PAGE_EVENTS]
    return {
        "events": list(map(_shown, shown)),
        "shown": f"{zlib.crc32(' '.join(f'{event.place} {len(event.text)}' for event in shown).encode()):x}",
        "newest": before and asked.link(),
        "older": len(events) > PAGE_EVENTS and asked.link(before=str(shown[-1].place), live=None),
    }


def _shown(event: FoundEvent) -> dict[str, Any]:
    facts = event.as_dict()
    start = facts["message"].partition("\n")[0][:FIRST_LINE]
    text = event.text[:LONGEST_SHOWN] + _(" […] The download has the rest.") * (len(event.text) > LONGEST_SHOWN)
    return facts | {"id": event.place, "start": start, "text": text, "more_lines": event.lines - 1}


def _overview(asked: Asked, counted: Overview) -> dict[str, Any]:
    def toggled(kind: str, value: str) -> tuple[str, bool]:
        picked = asked.parameters.getlist(kind)
        return asked.link(**{kind: sorted({value} ^ set(picked))}), value in picked

    choices = {
        CHOICES[kind]: [(value, count, *toggled(kind, value)) for value, count in each]
        for kind, each in counted.choices.items()
        if each
    }
    steps = zip(counted.starts, counted.starts[1:], counted.counts, strict=False)
    points = [_point(asked, start, end, count, counted.starts[-1] - counted.starts[0]) for start, end, count in steps]
    chart = series.laid_out(_("Errors over time"), points, "requests") if counted.total else None
    if chart:
        chart.columns = True
    return {"counted": counted, "choices": choices, "chart": chart}


def _point(asked: Asked, start: datetime, end: datetime, count: int, span: timedelta) -> Point:
    day, clock = date_format(start, _("j M") if span < timedelta(366) else _("j M Y")), f"{start:%H:%M}"
    title = day if end - start >= timedelta(1) else f"{day}, {clock}"
    times = {"period": None, "live": None, "from": f"{start:%FT%H:%M}", "to": f"{end - timedelta(minutes=1):%FT%H:%M}"}
    return Point("", clock if span <= timedelta(2) else day, title, count, asked.link(**times))


def _bars(trend: list[int]) -> str:
    """An SVG path, a unit wide for each step and 20 high."""
    return "".join(f"M{n}.5 20v-{max(1.5, 20 * count / max(trend)):.1f}" for n, count in enumerate(trend) if count)
