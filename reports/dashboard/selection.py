"""What a dashboard URL selects (vhosts, a period and filters), and the URLs that select something else."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from datetime import date, timedelta
from functools import wraps
from typing import Any, TypeVar

from django.db.models import Max, Min
from django.http import HttpRequest, HttpResponse, QueryDict
from django.shortcuts import redirect, render
from django.urls import reverse
from django.utils import timezone
from django.utils.http import urlencode
from django.utils.translation import gettext as _
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_safe

from customers.access import Grant, Reader, UnknownVhost, guard, visible_vhosts
from customers.guards import reader_of
from ingest.counting.dimensions import Dimension
from ingest.frames.once import once
from ingest.models import DailySummary
from reports import links
from reports.dashboard.bar import bar
from reports.dashboard.cards import CARDS, Card
from reports.engine import filters, query
from reports.engine.query import BadQuery, Query
from reports.engine.sections import SECTIONS
from reports.engine.sections.kind import Kind
from reports.wording.periods import PRESETS, Range, month_end, month_start, stepped

T = TypeVar("T", Kind, Dimension)
_NEW_FILTER = ("dimension", "operator", "value")  # the fields of the form that adds one
_OF_A_LIST = dict.fromkeys(["q", "page", "sort", "by"])


@dataclass
class Selection:
    grants: list[Grant]
    parameters: QueryDict
    today: date
    data: Range | None  # the first and last days that have any

    @classmethod
    def of(cls, user: Reader, parameters: QueryDict) -> "Selection":
        grants = guard(user, parameters.getlist("vhost") or visible_vhosts(user).values_list("name", flat=True)[:1])
        days = DailySummary.objects.filter(query.granted_days(grants)).aggregate(first=Min("day"), last=Max("day"))
        today = max((grant.vhost.today() for grant in grants), default=timezone.localdate())
        return cls(grants, parameters, today, days["first"] and (days["first"], days["last"]))

    @property
    def names(self) -> list[str]:
        return [grant.vhost.name for grant in self.grants]

    @property
    def is_public(self) -> bool:
        return any(grant.public for grant in self.grants)

    def shows(self, each: Kind | Dimension) -> bool:
        return not (each.private and self.is_public)

    def among(self, groups: dict[str, list[T]]) -> dict[str, list[T]]:
        """The sections or dimensions to offer."""
        return {title: shown for title, group in groups.items() if (shown := list(filter(self.shows, group)))}

    @property
    def cards(self) -> dict[str, Card]:
        tabs = {name: {k: t for k, t in c.tabs.items() if self.shows(SECTIONS[t.section])} for name, c in CARDS.items()}
        return {name: replace(card, tabs=tabs[name]) for name, card in CARDS.items() if tabs[name]}

    @property
    def preset(self) -> str | None:
        """Without a choice, the last 30 days. Old logs would show nothing there, so they show whole."""
        if "from" in self.parameters or "to" in self.parameters:
            return None
        is_old = self.data and self.data[1] <= self.today - timedelta(30)
        return self.parameters.get("period") or ("all" if is_old else "30d")

    @property
    def comparison(self) -> str:
        """ "previous", "year" or "off". Without a choice, only the figures compare, with the previous period."""
        return self.parameters.get("compare", "")

    def query(self) -> Query:
        return replace(self._unfiltered(), filters=filters.parse(self.parameters.getlist("filter")))

    def ended(self, asked: Query) -> Query:
        """Its part that compares. Today is not over, and would always look like a fall."""
        return replace(asked, last=asked.last_ended) if asked.first <= asked.last_ended else asked

    def earlier(self, asked: Query) -> Query | None:
        """What that part compares with."""
        if self.comparison == "off" or (asked.first > asked.last_ended and not self.comparison):
            return None
        whole = asked.period_before()
        if self.comparison == "year":
            whole = asked.year_before()
        elif (asked.first, asked.last) == (month_start(asked.first), month_end(asked.last)):
            months = stepped(asked.first, asked.last, -1)
            whole = replace(asked, first=months[0], last=months[1]) if months else None
        if whole is None or (ended := self.ended(asked)) == asked:
            return whole
        return replace(whole, last=min(whole.last, whole.first + (ended.last - ended.first)))

    def _unfiltered(self) -> Query:
        if self.preset is None:
            return Query(
                self.grants, *query.parse_range(self.parameters.get("from", ""), self.parameters.get("to", ""))
            )
        if self.preset not in PRESETS:
            raise BadQuery(_("There is no period “%(name)s”. Pick one from the list.") % {"name": self.preset})
        return Query(self.grants, *PRESETS[self.preset].days(self.today, self.data or (self.today, self.today)))

    def state(self, **changes: Any) -> list[tuple[str, str]]:
        return links.changed(self.parameters, {"vhost": self.names} | changes)

    def link(self, **changes: Any) -> str:
        return "?" + urlencode(self.state(**changes))

    def link_to_dashboard(self, **changes: Any) -> str:
        return self._dashboard + self.link(**_OF_A_LIST, **changes)

    @once
    def _dashboard(self) -> str:
        return reverse("dashboard")

    def link_with(self, *added: str) -> str:
        """The dashboard, with these filters in place of those that picked other values of their dimensions."""
        starts = tuple(text.partition("=")[0] + "=" for text in added)
        kept = [text for text in self.parameters.getlist("filter") if not text.startswith(starts)]
        return self.link_to_dashboard(filter=[*kept, *added])

    def days_linker(self) -> Callable[[Range], str]:
        """A chart has hundreds of such links."""
        start = self.link(period=None, page=None, **{"from": None, "to": None})
        return lambda days: f"{start}&from={days[0]}&to={days[1]}"

    def link_to_preset(self, name: str) -> str:
        return self.link(period=name, page=None, **{"from": None, "to": None})


def selecting(view: Callable[..., HttpResponse]) -> Callable[..., HttpResponse]:
    """Hands the view what its URL selects, once the guard has passed it, and explains a refusal."""

    @never_cache
    @require_safe
    @wraps(view)
    def guarded(request: HttpRequest, **parts: str) -> HttpResponse:
        try:
            selection = Selection.of(reader_of(request), request.GET)
        except UnknownVhost:
            return no_such_site(request)
        if "dimension" in request.GET:
            added = "".join(request.GET.get(name, "") for name in _NEW_FILTER)
            changes = {**dict.fromkeys(_NEW_FILTER), "filter": [*request.GET.getlist("filter"), added]}
            return redirect(selection.link(**changes))
        try:
            return view(request, selection, **parts)
        except BadQuery as error:
            page = "dashboard/refused_part.html" if "HX-Request" in request.headers else "dashboard/refused.html"
            return render(request, page, {"bar": bar(selection, None), "error": error}, status=error.status)

    return guarded


def no_such_site(request: HttpRequest) -> HttpResponse:
    """The page is the same for every name, forbidden or missing."""
    return render(request, "404.html", {"message": _("There is no such site among yours.")}, status=404)
