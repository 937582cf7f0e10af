"""The way from a 5xx spike on the dashboard to that hour's errors."""

from collections import Counter
from dataclasses import replace
from datetime import date

from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.urls import reverse
from django.utils.http import urlencode
from polars import col

from reports.dashboard import timeline
from reports.dashboard.selection import Selection, selecting
from reports.engine import filters, report
from reports.engine.query import BadQuery, Query
from reports.engine.sources import Stored

SPIKES_BY_KEYBOARD = 3


@selecting
def bars(request: HttpRequest, selection: Selection) -> HttpResponse:
    """A bar under each point of the dashboard's chart."""
    asked = selection.query()
    if not all(grant.raw for grant in selection.grants):
        return HttpResponse()
    days, start = _by_day(asked), urlencode({"vhost": selection.names}, doseq=True)
    points = timeline.axis(selection, asked)
    if (step := timeline.step_for(asked)) is timeline.HOUR:
        hours = _by_hour(asked, asked.first) if days else {}
        for point in points:
            point.value, point.link = hours.get(point.key), _to_errors(selection, f"{asked.first}T{point.key}")
    for point in points if step is not timeline.HOUR else []:
        own = {day: count for day, count in days.items() if day.startswith(point.key)}
        worst = max(own, key=own.__getitem__, default="")
        point.value, point.link = sum(own.values()), f"{reverse('errors-spike')}?{start}&from={worst}&to={worst}"
    worst_first = sorted((point for point in points if point.value), key=lambda point: -(point.value or 0))
    drawn = [
        (point, round(100 * n / len(points), 3), 100 - height, height, point in worst_first[:SPIKES_BY_KEYBOARD])
        for n, point in enumerate(points)
        if (height := point.value and max(8, round(100 * point.value / (worst_first[0].value or 1))))
    ]
    context = {"bars": drawn, "width": round(100 / len(points), 3), "total": days.total()}
    context["all"] = _to_errors(selection, str(asked.first), str(asked.last))
    return render(request, "errorlog/spikes.html", context)


@selecting
def worst_hour(request: HttpRequest, selection: Selection) -> HttpResponse:
    """Leads to the errors of a day's worst hour."""
    asked = selection.query()
    hours = _by_hour(asked, asked.first).most_common(1)
    return redirect(_to_errors(selection, f"{asked.first}T{hours[0][0]}" if hours else str(asked.first)))


def _to_errors(selection: Selection, first: str, last: str = "") -> str:
    return (
        f"{reverse('errors')}?{urlencode({'vhost': selection.names, 'from': first, 'to': last or first}, doseq=True)}"
    )


def _by_day(asked: Query) -> Counter[str]:
    rows = Stored(asked.vhost_days(), ["requests"]).rows("status", by_day=True)
    days = rows.filter(col("key").str.contains("^5..$")).group_by("day").agg(col("requests").sum())
    return +Counter({day.isoformat(): count for day, count in days.iter_rows()})


def _by_hour(asked: Query, day: date) -> Counter[str]:
    """From the detail. Empty if that is no longer kept."""
    failed = Query(asked.grants, day, day, ("hour_of_day",), filters=filters.parse(["status=5*"]), totals=False)
    try:
        rows = report.run(replace(failed, only="requests")).sections["hour_of_day"].rows
    except BadQuery:
        return Counter()
    return +Counter({row["key"]: row["requests"] for row in rows})
