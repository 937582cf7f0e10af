"""The operations page, and the metrics. Both are for staff."""

from collections.abc import Iterator
from datetime import date, timedelta

from django.contrib import messages
from django.contrib.auth.decorators import login_not_required
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.utils import timezone
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_POST, require_safe
from prometheus_client import CONTENT_TYPE_LATEST, CollectorRegistry, Gauge, generate_latest

from customers import tokens
from customers.guards import for_staff
from ingest.models import Run, Server, ServerDay
from portal.operations import status
from reports.query import BadQuery, parse_day

CALENDAR_DAYS = 35


@for_staff
@require_safe
def overview(request: HttpRequest) -> HttpResponse:
    yesterday = timezone.localdate() - timedelta(1)
    try:
        last = min(yesterday, max(parse_day(request.GET.get("until", ""), ""), date(1971, 1, 1)))
    except BadQuery:
        last = yesterday
    days = [last - timedelta(n) for n in reversed(range(CALENDAR_DAYS))]
    context = {
        "status": status.now(),
        "days": days,
        "calendar": list(_calendar(days)),
        "earlier": days[0] - timedelta(1),
        "later": last < yesterday and last + timedelta(CALENDAR_DAYS),
    }
    return render(request, "operations/page.html", context)


def _calendar(days: list[date]) -> Iterator[tuple[Server, list[ServerDay | None]]]:
    judged = {(each.server_id, each.day): each for each in ServerDay.objects.filter(day__in=days).defer("route_ids")}
    for server in Server.objects.all():
        yield server, [judged.get((server.pk, day)) for day in days]


@for_staff
def gap(request: HttpRequest, id: int) -> HttpResponse:
    """A note accepts the gap, and an empty one takes that back."""
    found = get_object_or_404(ServerDay.gaps(), pk=id)
    if request.method != "POST":
        return render(request, "operations/gap.html", {"gap": found})
    days = ServerDay.gaps().filter(server=found.server)
    days = days.filter(day__gte=found.day) if "later" in request.POST else days.filter(pk=id)
    days.update(note=" ".join(request.POST.get("note", "").replace("\0", "").split())[:200])
    return redirect("operations")


@for_staff
@require_POST
def retry(request: HttpRequest, id: int) -> HttpResponse:
    run = get_object_or_404(Run.objects.exclude(steps=[]), pk=id, state=Run.State.FAILED)
    Run.objects.create(subject=run.subject, steps=run.steps, source=run.source, first=run.first, last=run.last)
    messages.info(request, "A worker runs it again in a moment.")
    return redirect("operations")


@login_not_required
@never_cache
@require_safe
def metrics(request: HttpRequest) -> HttpResponse:
    user = tokens.bearer(request.headers.get("Authorization", "").removeprefix("Bearer "))
    if not (user and user.sees_all_reports):
        return HttpResponse("Send a staff token.\n", "text/plain", 401, headers={"WWW-Authenticate": "Bearer"})
    now, registry = status.now(), CollectorRegistry()
    for figure in [status.Figure("troubles", "Things that are wrong", len(now.troubles)), *now.figures]:
        Gauge(f"daybook_{figure.name}", figure.title, registry=registry).set(figure.value)
    failures = Gauge("daybook_source_failures", "Failures in a row", ["source"], registry=registry)
    collected = Gauge("daybook_source_collected_seconds", "When it was last reached", ["source"], registry=registry)
    for source in now.sources:
        failures.labels(source.name).set(source.failures)
        collected.labels(source.name).set(source.collected.timestamp() if source.collected else 0)
    return HttpResponse(generate_latest(registry), CONTENT_TYPE_LATEST)
