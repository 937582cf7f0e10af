"""Counting a search's events in one pass: over time, by group, and by what they can be filtered on."""

from collections import Counter
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import cast

import polars as pl
from django.utils import timezone
from polars import col

from ingest.formats.errors.line_starts import LEVELS
from reports.errorlog.query import UNKNOWN_LEVEL
from reports.errorlog.search import Search

MOST_STEPS = 62
_STEPS = [timedelta(minutes=n) for n in (1, 5, 15, 60, 180, 360, 720, 1440)]


@dataclass
class Group:
    id: str
    pattern: str
    level: str
    count: int
    first: datetime
    last: datetime
    trend: list[int]  # a count for each step


@dataclass
class Overview:
    total: int
    starts: list[datetime]  # of the steps, and the end of the last, on the wall clock
    counts: list[int]
    choices: dict[str, list[tuple[str, int]]]  # levels, servers and files
    groups: list[Group]
    group_count: int


def of(search: Search, groups: int = 0, offset: int = 0) -> Overview:
    """With that many of the most frequent groups."""
    if not search.origins:
        return Overview(0, [], [], {}, [], 0)
    starts, zone = _starts(search), search.query.sites.zone
    edges = pl.Series([start.replace(tzinfo=zone).timestamp() * 1e6 for start in starts[1:-1]]).cast(pl.Int64)
    step = (
        col("time")
        .to_physical()
        .map_batches(lambda times: edges.search_sorted(times, side="right"), pl.UInt32, is_elementwise=True)
    )
    times = {"first": col("time").min(), "last": col("time").max(), "pattern": col("pattern").first()}
    cube = search.matching().group_by("log", "level", *["group"] * bool(groups), step=step)
    counted = cube.agg(count=col("copies").cast(pl.Int64).sum(), **(times if groups else {})).collect(
        engine="streaming"
    )
    kept = counted.filter(search.chosen())
    return Overview(
        int(kept["count"].sum()),
        starts,
        _trend(kept, len(starts) - 1),
        _choices(search, counted),
        _groups(kept, len(starts) - 1, groups, offset) if groups else [],
        kept["group"].n_unique() if groups else 0,
    )


def _starts(search: Search) -> list[datetime]:
    """Round steps over the time that was asked for, as far as the logs reach."""
    query, zone = search.query, search.query.sites.zone
    first = max(query.start, min(origin.first_time for origin in search.origins.values()))
    last = min(query.end - timedelta(seconds=1), max(origin.last_time for origin in search.origins.values()))
    if query.end - query.start <= timedelta(366):
        first, last = query.start, max(last, min(query.end - timedelta(seconds=1), timezone.now()))
    first, last = (moment.astimezone(zone).replace(tzinfo=None) for moment in (first, max(first, last)))
    step = next((s for s in _STEPS if last - first < s * (MOST_STEPS - 1)), timedelta((last - first).days // 60 + 1))
    first -= (first - first.replace(hour=0, minute=0, second=0, microsecond=0)) % step
    return [first + step * n for n in range(max(0, (last - first) // step) + 2)]


def _trend(counted: pl.DataFrame, steps: int) -> list[int]:
    counts = dict(counted.group_by("step").agg(col("count").sum()).iter_rows())
    return [counts.get(step, 0) for step in range(steps)]


def _choices(search: Search, counted: pl.DataFrame) -> dict[str, list[tuple[str, int]]]:
    """Only those that the reader's own events have. Each is counted under the other two filters."""
    query = search.query
    picked = {"level": query.levels, "server": query.servers, "file": query.files}
    counts = {kind: Counter(dict.fromkeys(values, 0)) for kind, values in picked.items()}
    for log, level, count in counted.group_by("log", "level").agg(col("count").sum()).iter_rows():
        origin = search.origins[log]
        values = {"level": level or UNKNOWN_LEVEL, "server": origin.server, "file": origin.file}
        unfit = {kind for kind, value in values.items() if picked[kind] and value not in picked[kind]}
        for kind, value in values.items():
            counts[kind][value] += count * (unfit <= {kind})
    choices = {kind: sorted(each.items()) for kind, each in counts.items()}
    choices["level"].sort(key=lambda choice: (*LEVELS, UNKNOWN_LEVEL).index(choice[0]))
    return choices


def _groups(counted: pl.DataFrame, steps: int, limit: int, offset: int) -> list[Group]:
    levels = [*LEVELS, ""]
    totals = counted.group_by("group").agg(col("count").sum())
    top = totals.sort("count", "group", descending=[True, False]).slice(offset, limit)
    parts = counted.join(top.select("group"), on="group").partition_by("group", as_dict=True)
    return [
        Group(
            f"{group:016x}",
            part["pattern"][0],
            min(part["level"].unique(), key=levels.index) or UNKNOWN_LEVEL,
            count,
            cast(datetime, part["first"].min()),
            cast(datetime, part["last"].max()),
            _trend(part, steps),
        )
        for group, count in top.iter_rows()
        for part in [parts[group,]]
    ]
