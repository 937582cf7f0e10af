"""The landing page: all of a person's sites, the busiest first, each with its last 30 days."""

from collections import defaultdict
from dataclasses import dataclass
from datetime import date, timedelta

from django.core.paginator import Paginator
from django.db.models import Max, Sum
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.utils import timezone
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_safe

from customers.access import grants_of
from customers.guards import reader_of
from ingest.models import DailySummary
from reports.dashboard.figures import Change, change
from reports.engine.query import granted_days
from reports.wording import periods

DAYS = 30
SITES_A_PAGE = 48


@dataclass
class Site:
    name: str
    visits: int
    requests: int
    change: Change
    line: str  # the sparkline's points, in a box of 100 by 100


@never_cache
@require_safe
def all_sites(request: HttpRequest) -> HttpResponse:
    search = request.GET.get("q", "").strip().lower().replace("\0", "")
    grants = grants_of(reader_of(request), containing=search)
    summaries, last = DailySummary.objects.filter(granted_days(grants)), timezone.localdate()
    newest = summaries.filter(day__lte=last).aggregate(day=Max("day"))["day"]
    if newest and newest <= last - timedelta(DAYS):  # old logs would show nothing
        last = newest
    first = last - timedelta(DAYS - 1)
    sums = summaries.filter(day__range=(first, last)).values_list("vhost").annotate(Sum("visits"), Sum("requests"))
    totals = defaultdict(lambda: (0, 0), {vhost: (visits, requests) for vhost, visits, requests in sums})
    grants.sort(key=lambda grant: totals[grant.vhost.pk], reverse=True)
    page = Paginator(grants, SITES_A_PAGE).get_page(request.GET.get("page"))
    visits: dict[int, dict[date, int]] = defaultdict(dict)
    days = DailySummary.objects.filter(granted_days(list(page)), day__range=(first - timedelta(DAYS), last))
    for vhost, day, count in days.values_list("vhost", "day", "visits"):
        visits[vhost][day] = count
    sites = [_site(grant.vhost.name, totals[grant.vhost.pk][1], visits[grant.vhost.pk], first) for grant in page]
    context = {"sites": sites, "page": page, "search": search, "days": periods.describe(first, last)}
    return render(request, "dashboard/landing.html", context)


def _site(name: str, requests: int, visits: dict[date, int], first: date) -> Site:
    before, now = ([visits.get(first + timedelta(start + n), 0) for n in range(DAYS)] for start in (-DAYS, 0))
    days = DAYS - (first + timedelta(DAYS) > timezone.localdate())  # today is not over, and would look like a fall
    line = " ".join(f"{100 * n / (days - 1):.1f},{100 - 100 * v / max(1, *now):.1f}" for n, v in enumerate(now[:days]))
    return Site(name, sum(now), requests, change(sum(now[:days]), sum(before[:days]), "visits"), line)
