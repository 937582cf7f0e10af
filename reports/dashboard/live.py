"""Keeping a dashboard current while its period includes today."""

from dataclasses import dataclass
from datetime import datetime
from zoneinfo import ZoneInfo

from django.db.models import Min, Sum
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.utils import timezone

from customers.guards import shareable
from ingest.collect.feeds import feed_loader
from ingest.models import STALE, VhostDay
from reports.dashboard.selection import Selection, selecting
from reports.engine.query import Query

SHORT_DAYS = 2
OFTEN, SELDOM = 5, 60  # seconds between looks, for short periods and for longer ones


@dataclass(frozen=True)
class Live:
    as_of: str  # all lines that had reached the portal by then are counted
    version: str  # changes when the figures may have
    seconds: int


def of(selection: Selection, asked: Query) -> Live | None:
    """Ask before making the report. A long filtered period costs too much to count over and over."""
    is_short = asked.days <= SHORT_DAYS
    if not asked.first <= selection.today <= asked.last or (asked.filters and not is_short):
        return None
    instants = [timezone.now(), feed_loader.waiting_since()]  # in the order in which lines pass, so that none is missed
    days = VhostDay.objects.filter(asked.vhost_days())
    facts = days.aggregate(since=Min("stale_since", filter=STALE), version=Sum("summarised", default=0))
    as_of: datetime = min(filter(None, [*instants, facts["since"]]))
    local = as_of.astimezone(ZoneInfo(selection.grants[0].vhost.zone))
    shown = f"{local:%T}" if local.date() == selection.today else f"{local:%F %R}"
    return Live(shown, f"{selection.today}/{facts['version']}", OFTEN if is_short and not asked.filters else SELDOM)


@shareable
@selecting
def state(request: HttpRequest, selection: Selection) -> HttpResponse:
    return render(request, "dashboard/live.html", {"live": of(selection, selection.query())})
