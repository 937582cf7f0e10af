"""The landing page: all of a person's sites, the busiest first, each with its last 30 days."""

from collections import defaultdict
from dataclasses import dataclass
from datetime import date, timedelta

from django.core.paginator import Paginator
from django.db.models import Max, QuerySet, Sum
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.utils import timezone
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_safe

from customers.access import Grant, list_grants
from customers.guards import reader_of
from ingest.models import DailySummary
from reports import links
from reports.dashboard.figures import Change, describe_change
from reports.engine.query import match_granted_days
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
    """Render a page of tiles, one for each of the reader's sites that match the search."""
    search = links.read_site_search(request.GET, "q")
    grants = list_grants(reader_of(request), containing=search)
    summaries = DailySummary.objects.filter(match_granted_days(grants))
    last = _choose_last_day(summaries)
    first = last - timedelta(DAYS - 1)

    sums = summaries.filter(day__range=(first, last)).values_list("vhost").annotate(Sum("visits"), Sum("requests"))
    totals = {grant.vhost.pk: (0, 0) for grant in grants}
    for vhost, visits, requests in sums:
        totals[vhost] = (visits, requests)
    grants.sort(key=lambda grant: totals[grant.vhost.pk], reverse=True)
    page = Paginator(grants, SITES_A_PAGE).get_page(request.GET.get("page"))

    daily_visits = _read_daily_visits(list(page), first - timedelta(DAYS), last)
    sites = []
    for grant in page:
        _visits, requests = totals[grant.vhost.pk]
        sites.append(_describe_site(grant.vhost.name, requests, daily_visits[grant.vhost.pk], first))
    context = {"sites": sites, "page": page, "search": search, "days": periods.describe(first, last)}
    return render(request, "dashboard/landing.html", context)


def _choose_last_day(summaries: QuerySet[DailySummary]) -> date:
    """Return today. If the logs are so old that the page would then be empty, return their last day."""
    today = timezone.localdate()
    newest: date | None = summaries.filter(day__lte=today).aggregate(day=Max("day"))["day"]
    if newest and newest <= today - timedelta(DAYS):
        return newest
    return today


def _read_daily_visits(grants: list[Grant], first: date, last: date) -> dict[int, dict[date, int]]:
    """Return each vhost's visits by day."""
    visits: dict[int, dict[date, int]] = defaultdict(dict)
    days = DailySummary.objects.filter(match_granted_days(grants), day__range=(first, last))
    for vhost, day, count in days.values_list("vhost", "day", "visits"):
        visits[vhost][day] = count
    return visits


def _describe_site(name: str, requests: int, visits: dict[date, int], first: date) -> Site:
    """Describe a site's days from `first` on, and compare them with as many days before."""
    now = [visits.get(first + timedelta(n), 0) for n in range(DAYS)]
    before = [visits.get(first + timedelta(n - DAYS), 0) for n in range(DAYS)]
    ended_days = DAYS
    if first + timedelta(DAYS) > timezone.localdate():  # today is not over, and would look like a fall
        ended_days -= 1
    highest = max(1, *now)
    points = []
    for number, count in enumerate(now[:ended_days]):
        x = 100 * number / (ended_days - 1)
        y = 100 - 100 * count / highest
        points.append(f"{x:.1f},{y:.1f}")
    change = describe_change(sum(now[:ended_days]), sum(before[:ended_days]), "visits")
    return Site(name, sum(now), requests, change, " ".join(points))
