"""When requests failed with a 5xx, for the way from the dashboard's chart to that hour's errors."""

from collections import Counter
from dataclasses import replace
from datetime import date

from ingest.models import DailyList
from reports import filters, report
from reports.query import BadQuery, Query


def by_day(asked: Query) -> Counter[str]:
    counts = Counter[str]()
    for day, rows in DailyList.objects.filter(asked.vhost_days(), dimension="status").values_list("day", "rows"):
        for status, requests, *_ in (row.split("\t") for row in rows.splitlines() if row.startswith("5")):
            counts[day.isoformat()] += int(requests) * (len(status) == 3)
    return +counts


def by_hour(asked: Query, day: date) -> Counter[str]:
    """From the detail. Empty if that is no longer kept."""
    failed = Query(asked.grants, day, day, ("hour_of_day",), filters=filters.parse(["status=5*"]), totals=False)
    try:
        rows = report.run(replace(failed, only="requests")).sections["hour_of_day"].rows
    except BadQuery:
        return Counter()
    return +Counter({row["key"]: row["requests"] for row in rows})
