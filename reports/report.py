"""The one function that answers a query, by merging daily summaries."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import date
from typing import Any

import polars as pl
from django.db import connection, transaction
from polars import col

from ingest import packing
from ingest.dimensions import DIMENSIONS, EXCLUDED, MEASURES, OTHER
from ingest.enrich.targets import decoded
from ingest.models import DailyList, DailySummary
from reports import shortfalls
from reports.query import DAILY, Query
from reports.shortfalls import Shortfalls

TOTALS = ("requests", "bytes", "pages", "visitors", "visits", "hosts", "bot_requests")
_ID_SETS = {"visitors": "visitor_ids", "hosts": "host_ids"}
_STARTS = {"day": {}, "month": {"day": 1}, "year": {"day": 1, "month": 1}}
MERGE_BYTES = 64 << 20  # packed lists are merged in steps, so a long range needs no more memory

Row = dict[str, Any]


@dataclass
class Section:
    rows: list[Row]
    count: int  # of all its rows, before the limit
    is_cut: bool = False  # on some day it had too many, and the rest are in OTHER


@dataclass
class Report:
    query: Query
    sections: dict[str, Section]
    totals: dict[str, int] = field(default_factory=dict)
    timeline: dict[date, dict[str, int]] = field(default_factory=dict)
    shortfalls: Shortfalls = field(default_factory=Shortfalls)


def run(query: Query) -> Report:
    with _one_snapshot():
        report = Report(query, {name: _section(query, name) for name in query.sections})
        if query.totals:
            days = list(DailySummary.objects.filter(query.vhost_days()).values("day", *TOTALS, *_ID_SETS.values()))
            report.totals = _totals(days)
            report.timeline = _timeline(days, query.timeline) if query.timeline else {}
            report.shortfalls = shortfalls.of(query)
            report.shortfalls.excluded_requests = int(_merged(query, EXCLUDED)["requests"].sum())
            report.shortfalls.cut_sections = [name for name, section in report.sections.items() if section.is_cut]
    return report


@contextmanager
def _one_snapshot() -> Iterator[None]:
    """Totals and sections agree, even if a day is replaced between their queries."""
    outermost = not connection.in_atomic_block
    with transaction.atomic(savepoint=False), connection.cursor() as cursor:
        if outermost:
            cursor.execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ")
        yield


def _totals(days: list[Row]) -> dict[str, int]:
    totals = {name: sum(day[name] for day in days) for name in TOTALS}
    if len(days) > 1:
        totals |= {name: packing.unpack_ids(day[ids] for day in days).n_unique() for name, ids in _ID_SETS.items()}
    return totals


def _timeline(days: list[Row], step: str) -> dict[date, dict[str, int]]:
    groups: dict[date, list[Row]] = {}
    for day in days:
        groups.setdefault(day["day"].replace(**_STARTS[step]), []).append(day)
    return {start: _totals(group) for start, group in groups.items()}


def _section(query: Query, name: str) -> Section:
    rows = _days(query) if name == DAILY else _merged(query, name)
    if name == DAILY or DIMENSIONS[name].is_time:
        return Section(rows.sort("key").to_dicts(), rows.height)
    is_cut = OTHER in rows["key"]
    rows = rows.filter(col(query.order) > 0)
    if query.search:
        rows = rows.filter(
            col("key").str.to_lowercase().str.contains_any([query.search.lower(), decoded(query.search).lower()])
        )
    top = (
        rows.lazy()
        .sort(query.order, "key", descending=[True, False])
        .head(min(rows.height, query.offset + query.limit))
    )
    return Section(top.collect().slice(query.offset).to_dicts(), rows.height, is_cut)


def _days(query: Query) -> pl.DataFrame:
    days = DailySummary.objects.filter(query.vhost_days()).values_list("day", *MEASURES)
    rows = [(day.isoformat(), *measures) for day, *measures in days]
    return _added_up(pl.DataFrame(rows, schema=packing.LIST_SCHEMA, orient="row"))


def _merged(query: Query, dimension: str) -> pl.DataFrame:
    merged, pending, size = pl.DataFrame(schema=packing.LIST_SCHEMA), [], 0
    lists = DailyList.objects.filter(query.vhost_days(), dimension=dimension).values_list("rows", flat=True)
    for packed in lists.iterator(chunk_size=100):
        pending.append(packed)
        if (size := size + len(packed)) > MERGE_BYTES:
            merged, pending, size = _added_up(merged, packing.unpack_lists(pending)), [], 0
    return _added_up(merged, packing.unpack_lists(pending))


def _added_up(*parts: pl.DataFrame) -> pl.DataFrame:
    return pl.concat(parts).group_by("key").sum()
