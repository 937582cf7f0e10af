"""Each customer's usage in a month, for billing."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import date, datetime, timedelta
from typing import Any
from zoneinfo import ZoneInfo

from django.db import connection
from django.db.models import Q
from django.utils import timezone

from customers.access import Grant
from ingest.gaps import months
from ingest.gaps.spans import each_day
from ingest.models import STALE, VhostDay
from reports.business import accounts, bandwidth
from reports.business.accounts import Account
from reports.engine import gaps, shortfalls
from reports.engine.query import Query
from reports.engine.report import snapshot
from reports.wording.exceptions import BadQuery
from reports.wording.periods import month_end, month_start

BASIS = (
    "The 95th percentile is over all five-minute buckets of the month, empty ones too, summed over the customer’s "
    "vhosts. It counts people and bots. Excluded traffic is not in it, nor in “requests”."
)
COUNTS = ("requests", "excluded_requests", "people_bytes", "bot_bytes", "excluded_bytes", "total_bytes")
_LACKS = {"gap_days": "missing logs", "pending_days": "being processed", "frozen_days": "late lines not counted"}
COLUMNS = ("customer", "month", "vhosts", *COUNTS, "p95_bits_per_second", "buckets", "time_zone", *_LACKS, "status")
_SHARES = "unnest(%s::int[], %s::bigint[], %s::date[], %s::date[]) AS a(account, vhost_id, first, last)"
_TOTALS = f"""
SELECT account, 'all', sum(requests), sum(bytes)
FROM {_SHARES} JOIN ingest_dailysummary USING (vhost_id) WHERE day BETWEEN first AND last GROUP BY 1"""
_LISTS = rf"""
SELECT account, dimension, sum(split_part(line, E'\t', 2)::int8), sum(split_part(line, E'\t', 3)::numeric)
FROM {_SHARES} JOIN ingest_dailylist USING (vhost_id), string_to_table(rtrim(rows, E'\n'), E'\n') line
WHERE dimension IN ('bot_kinds', 'excluded') AND day BETWEEN first AND last GROUP BY 1, 2"""


@dataclass
class Usage:
    first: date
    rows: list[dict[str, Any]]  # with COLUMNS
    notes: list[str]

    def as_dict(self) -> dict[str, Any]:
        return {"month": f"{self.first:%Y-%m}", "customers": self.rows, "notes": self.notes}


def parse_month(text: str) -> date:
    """Its first day. By default, of the last month that has ended."""
    if not text:
        return month_start(timezone.localdate(), -1)
    if not (found := re.fullmatch(r"((?:19[7-9]|2[0-9][0-9])[0-9])-(0?[1-9]|1[0-2])", text.strip())):
        raise BadQuery(f"The month, “{text}”, is not one. Write it as year-month, like 2026-03.")
    return date(int(found[1]), int(found[2]), 1)


def accounts_in(first: date, search: str = "") -> list[Account]:
    return [each for each in accounts.of(first, month_end(first)) if search.strip().lower() in each.name.lower()]


def of(first: date, billed: list[Account]) -> Usage:
    last, now = month_end(first), timezone.now()
    windows = [bandwidth.window(account.zone, first, last, now) for account in billed]
    with snapshot():
        sums, lacking = _sums(billed, first, last), _lacking(billed, first, last)
        rates = bandwidth.percentiles(billed, windows, first, last)
        grants = [Grant(vhost, date.min) for vhost in {share.vhost for each in billed for share in each.shares}]
        notes = shortfalls.of(Query(grants, first, last)).notes() if grants else []
    rows = []
    for number, account in enumerate(billed):
        own = sums[number]
        own["people_bytes"] = own["all_bytes"] - own["bot_bytes"]
        own["total_bytes"] = own["all_bytes"] + own["excluded_bytes"]
        days = {
            lack: {day for s in account.shares for day in lacking[lack, s.vhost.pk] if s.covers(day)} for lack in _LACKS
        }
        status = ["month not over"] * _is_running(account, last, now) + [_LACKS[lack] for lack in days if days[lack]]
        values = [
            account.name,
            f"{first:%Y-%m}",
            len({share.vhost for share in account.shares}),
            *(own[name] for name in COUNTS),
        ]
        values += [round(rates[number], 3), len(windows[number]), account.zone, *map(len, days.values())]
        rows.append(dict(zip(COLUMNS, [*values, "; ".join(status) or "complete"], strict=True)))
    return Usage(first, rows, [*_cautions(billed, first, last, now), *notes, BASIS])


def _is_running(account: Account, last: date, now: datetime) -> bool:
    zones = {account.zone, *(share.vhost.zone for share in account.shares)}
    return any(now.astimezone(ZoneInfo(zone)).date() <= last for zone in zones)


def _cautions(billed: list[Account], first: date, last: date, now: datetime) -> Iterator[str]:
    if any(_is_running(account, last, now) for account in billed):
        yield "The month is not over. Its percentile is over the buckets that have ended."
    if any(share.before <= last or share.since > first for account in billed for share in account.shares):
        yield "A vhost has changed customer. Each of its days is in the row of the customer who had it then."


def _sums(billed: list[Account], first: date, last: date) -> dict[int, Counter[str]]:
    shares = [
        (number, share.vhost.pk, max(first, share.since), min(last, share.before - timedelta(1)))
        for number, account in enumerate(billed)
        for share in account.shares
    ]
    sums: dict[int, Counter[str]] = defaultdict(Counter)
    names = {"all": ("requests", "all_bytes"), "bot_kinds": ("bot_requests", "bot_bytes")}
    with connection.cursor() as cursor:
        for statement in (_TOTALS, _LISTS):
            cursor.execute(statement, [[share[n] for share in shares] for n in range(4)])
            for number, kind, *decimals in cursor.fetchall():
                amounts = map(int, decimals)  # bytes may need more than 64 bits
                sums[number].update(
                    dict(zip(names.get(kind, ("excluded_requests", "excluded_bytes")), amounts, strict=True))
                )
    return sums


def _lacking(billed: list[Account], first: date, last: date) -> dict[tuple[str, int], set[date]]:
    """The days of each kind in _LACKS, by vhost."""
    zones = {share.vhost.pk: ZoneInfo(share.vhost.zone) for account in billed for share in account.shares}
    days = defaultdict(set)
    odd = VhostDay.objects.filter(STALE | Q(frozen=True), vhost__in=zones, day__range=(first, last))
    for vhost, day, frozen in odd.values_list("vhost", "day", "frozen"):
        days["frozen_days" if frozen else "pending_days", vhost].add(day)
    vhosts = {share.vhost for account in billed for share in account.shares}
    for vhost, missing in gaps.days_by_vhost(vhosts, first, last).items():
        days["gap_days", vhost] = missing
    if months.is_before_all_logs(last):
        for vhost in zones:
            days["gap_days", vhost] = set(each_day(first, last))
    return days
