"""Vhosts whose last day was far from their usual, bots aside."""

from collections import defaultdict
from collections.abc import Iterator
from datetime import date, timedelta
from statistics import median

from django.db.models import F

from customers.access import Grant
from customers.models import Vhost
from ingest.models import DailyList, DailySummary
from reports.engine import filters, report
from reports.engine.query import BadQuery, Query

WEEKS, FEWEST_WEEKS = 4, 2  # of the same weekday, that tell what is usual
FAR = 3  # times as much, or as little
LEAST_REQUESTS, LEAST_ERRORS, LEAST_SHARE = 200, 20, 0.02


def on(day: date, known: dict[str, str]) -> Iterator[tuple[str, str]]:
    """Keys and texts. An incident that is `known` keeps its text."""
    days = [day - timedelta(7 * n) for n in range(WEEKS + 1)]
    people: dict[int, dict[date, int]] = defaultdict(dict)
    for vhost, each, count in DailySummary.objects.filter(day__in=days).values_list(
        "vhost", "day", F("requests") - F("bot_requests")
    ):
        people[vhost][each] = count
    errors: dict[tuple[int, date], int] = defaultdict(int)
    lists = DailyList.objects.filter(vhost__in=list(people), dimension="status", day__in=days)
    for vhost, each, rows in lists.values_list("vhost", "day", "rows"):
        for status, requests, *_, bots in (row.split("\t") for row in rows.splitlines() if row.startswith("5")):
            errors[vhost, each] += (int(requests) - int(bots)) * (len(status) == 3)
    for vhost, counts in people.items():
        if len(earlier := [each for each in days[1:] if each in counts]) < FEWEST_WEEKS:
            continue
        now, usual, failed = counts.get(day, 0), median(counts[each] for each in earlier), errors[vhost, day]
        if max(now, usual) >= LEAST_REQUESTS and not usual / FAR < now < usual * FAR:
            text = f"had {now:,} requests on {day}, bots aside, where {usual:,.0f} are usual"
            yield from _incident(f"traffic {vhost}", known, vhost, day, text)
        share, usual_share = (
            failed / max(now, 1),
            median(errors[vhost, each] / max(counts[each], 1) for each in earlier),
        )
        if failed >= LEAST_ERRORS and share >= max(LEAST_SHARE, FAR * usual_share):
            text = f"answered {share:.1%} of requests on {day} with a 5xx, bots aside, where {usual_share:.1%} is usual"
            yield from _incident(f"errors {vhost}", known, vhost, day, text, "status=5xx")


def _incident(
    key: str, known: dict[str, str], vhost_id: int, day: date, text: str, *only: str
) -> Iterator[tuple[str, str]]:
    """Nothing is said of a day whose logs are not all in."""
    if key in known:
        yield key, known[key]
        return
    vhost = Vhost.objects.get(pk=vhost_id)
    if vhost.today() <= day:
        return
    try:
        answer = report.run(Query([Grant(vhost, date.min)], day, day, filters=filters.parse(["traffic=people", *only])))
    except BadQuery:
        return
    if not (answer.shortfalls.gaps or answer.shortfalls.pending_days):
        yield key, f"{vhost} {text}. Clients touched: {answer.totals['hosts']:,}."
