"""The 95th percentile of an account's five-minute buckets, from the lists by local time of day."""

from collections.abc import Iterator
from datetime import UTC, date, datetime, time, timedelta
from functools import lru_cache
from zoneinfo import ZoneInfo

import polars as pl
from polars import col

from ingest.counting import packing
from ingest.models import DailyList
from reports.business.accounts import Account, Share

SECONDS, SLOTS = 300, 288  # of a bucket, and in a day
VHOSTS_AT_ONCE = 100  # about a million buckets
_LIST = "five_minutes_of_day"
_TIMES = pl.Enum([f"{hour:02}:{minute:02}" for hour in range(24) for minute in range(0, 60, 5)])
_SUMS = {"account": pl.Int64, "bucket": pl.Int64, "bytes": pl.Float64}


def window(zone: str, first: date, last: date, now: datetime) -> range:
    """The buckets of these days that have ended, numbered from 1970."""
    start, end = (datetime.combine(day, time.min, ZoneInfo(zone)) for day in (first, last + timedelta(1)))
    return range(int(start.timestamp()) // SECONDS, int(min(end.timestamp(), now.timestamp())) // SECONDS)


def percentiles(accounts: list[Account], windows: list[range], first: date, last: date) -> list[float]:
    """In bits a second: the busiest bucket once the busiest 5% are dropped. Empty ones count."""
    shares = [(number, share) for number, account in enumerate(accounts) for share in account.shares]
    found, sums = [0.0] * len(accounts), pl.DataFrame(schema=_SUMS)
    for start in range(0, len(shares), VHOSTS_AT_ONCE):
        # Another zone's days reach into the window from either side.
        parts = _buckets(shares[start : start + VHOSTS_AT_ONCE], first - timedelta(2), last + timedelta(2))
        sums = pl.concat([sums, *parts]).group_by("account", "bucket").sum()
        for (number,), own in sums.partition_by("account", as_dict=True).items():
            span = windows[number]
            sizes = own.filter(col("bucket").is_between(span.start, span.stop, "left"))["bytes"].sort(descending=True)
            found[number] = sizes[len(span) // 20] * 8 / SECONDS if len(sizes) > len(span) // 20 else 0.0
        sums = sums.filter(account=shares[start : start + VHOSTS_AT_ONCE][-1][0])  # it may have more vhosts
    return found


def _buckets(shares: list[tuple[int, Share]], first: date, last: date) -> Iterator[pl.DataFrame]:
    lists = DailyList.objects.filter(vhost__in=[s.vhost for _, s in shares], dimension=_LIST, day__range=(first, last))
    stored: dict[int, list[tuple[date, str]]] = {share.vhost.pk: [] for _, share in shares}
    for vhost, day, text in lists.values_list("vhost", "day", "rows"):
        stored[vhost].append((day, text))
    for zone in {share.vhost.zone for _, share in shares}:
        days = [
            (number, day.toordinal() * SLOTS, text)
            for number, share in shares
            for day, text in stored[share.vhost.pk]
            if share.vhost.zone == zone and share.covers(day)
        ]
        heads = [(number, midnight, text.count("\n")) for number, midnight, text in days]
        frame = pl.DataFrame(heads, schema=dict.fromkeys(["account", "midnight", "count"], pl.Int64), orient="row")
        frame = frame.select(col("account", "midnight").repeat_by("count").explode(empty_as_null=False))
        rows = frame.hstack(packing.unpack_lists(_LIST, (text for *_, text in days), ["bytes"]))
        rows = rows.select("account", "bytes", slot=col("midnight") + col("key").cast(_TIMES).to_physical())
        yield rows.join(_clock(zone, first, last), "slot").select("account", "bucket", col("bytes") / col("times"))


@lru_cache(32)
def _clock(zone: str, first: date, last: date) -> pl.DataFrame:
    """Each bucket's local slot. When clocks go back, a slot comes two `times`, and each bucket gets half of it."""
    buckets, place = window(zone, first, last, datetime.max.replace(tzinfo=UTC)), ZoneInfo(zone)
    moments = (datetime.fromtimestamp(bucket * SECONDS, place) for bucket in buckets)
    slots = [moment.toordinal() * SLOTS + moment.hour * 12 + moment.minute // 5 for moment in moments]
    return pl.DataFrame({"bucket": buckets, "slot": slots}).with_columns(times=pl.len().over("slot"))
