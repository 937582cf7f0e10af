"""Where a report's numbers come from: the daily summaries, or the detail by way of the same summariser."""

from collections import Counter, defaultdict, deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextvars import copy_context
from datetime import date
from functools import partial, reduce
from itertools import chain
from operator import or_
from typing import Protocol, TypeVar

import polars as pl
from django.db.models import Q
from django.utils.translation import gettext as _
from polars import col

from ingest import locks
from ingest.counting import packing
from ingest.counting.dimensions import LISTINGS, MEASURES
from ingest.counting.summariser import TOTALS, Summaries, Wanted, summarise
from ingest.frames.group_sums import type_of_sum
from ingest.frames.once import once
from ingest.ledger import overlaps
from ingest.models import DailyList, DailySummary, MonthlyList, VhostDay, data_store
from ingest.summaries import large_days, planner
from ingest.summaries.planner import Plan
from reports.engine import limits
from reports.wording.exceptions import BadQuery
from reports.wording.periods import month_end
from reports.wording.units import number

ID_SETS = {"visitors": "visitor_ids", "hosts": "host_ids"}
# Packed lists are unpacked and added up in steps, so a long range needs no more memory.
UNPACKED_BYTES, ADDED_ROWS = 16 << 20, 4_000_000
MOST_ROWS = 10_000_000  # of one list that is counted from the detail
_DAYS = {"day": pl.Date, "vhost_id": pl.Int64, **{name: type_of_sum(name) for name in [*TOTALS, *ID_SETS]}}
COUNTERS = 2
_counters = ThreadPoolExecutor(COUNTERS)  # shared, so that many reports at once take no more memory than one
_unpackers = ThreadPoolExecutor(COUNTERS)  # they work while the database sends more
T = TypeVar("T")
R = TypeVar("R")
Progress = Callable[[int, int], object]  # how much is done, and of how much


class SectionData(Protocol):
    @property
    def days(self) -> pl.DataFrame:
        """A row for each vhost-day that has requests: `day`, `vhost_id`, TOTALS, `visitors` and `hosts`."""

    def ids(self, kind: str) -> pl.DataFrame:
        """`day` and `id`, of visitors or hosts. On several vhosts' days, an id may stand more than once."""

    def rows(self, name: str, *, by_day: bool = False) -> pl.DataFrame:
        """A list: `key` and measures, perhaps for each `day`."""


class Stored:
    """Read it in one snapshot."""

    def __init__(self, vhost_days: Q, measures: Sequence[str] = MEASURES) -> None:
        self._vhost_days, self._measures = vhost_days, measures
        self._ids: dict[str, pl.DataFrame] = {}
        self._rows: dict[tuple[str, bool], pl.DataFrame] = {}

    @once
    def days(self) -> pl.DataFrame:
        rows = DailySummary.objects.filter(self._vhost_days).values_list(*_DAYS)
        return pl.DataFrame(list(rows), schema=_DAYS, orient="row")

    def ids(self, kind: str) -> pl.DataFrame:
        if kind not in self._ids:
            limits.check((self, kind), 20 * int(self.days[kind].sum()))
            sets = list(DailySummary.objects.filter(self._vhost_days).values_list("day", kind, ID_SETS[kind]))
            days = _repeated([row[0] for row in sets], [row[1] for row in sets])
            self._ids[kind] = pl.DataFrame([days, packing.unpack_ids(row[2] for row in sets)])
        return self._ids[kind]

    def rows(self, name: str, *, by_day: bool = False) -> pl.DataFrame:
        if (name, by_day) not in self._rows:
            measures = LISTINGS[name].measures_among(self._measures) if name in LISTINGS else self._measures
            parts: list[pl.DataFrame] = []

            def unpacked(piece: tuple[list[date], list[str]]) -> pl.DataFrame:
                days, packed = piece
                rows = packing.unpack_lists(name, packed, measures)
                return rows.with_columns(_repeated(days, [text.count("\n") for text in packed])) if by_day else rows

            for rows in _in_turn(_unpackers, unpacked, self._packed(name, by_day)):
                parts.append(rows)
                if sum(part.height for part in parts[1:]) > max(ADDED_ROWS, parts[0].height):
                    parts = [_added_up(parts)]
                limits.check((self, name), sum(part.estimated_size() for part in parts))
            self._rows[name, by_day] = _added_up(parts)
            limits.check((self, name), self._rows[name, by_day].estimated_size())
        return self._rows[name, by_day]

    def _packed(self, name: str, by_day: bool) -> Iterator[tuple[list[date], list[str]]]:
        days, texts, size = [], [], 0
        daily, monthly = DailyList.objects.filter(self._vhost_days, dimension=name), MonthlyList.objects.none()
        if name in LISTINGS and not by_day and (months := self._months.get(name)):
            daily, monthly = daily.exclude(months), MonthlyList.objects.filter(months, dimension=name)
        fields = ("day", "rows")
        for day, text in chain(daily.values_list(*fields).iterator(100), monthly.values_list(*fields).iterator(2)):
            days.append(day)
            texts.append(text)
            limits.check(self, size := size + len(text))
            if size > UNPACKED_BYTES:
                yield days, texts
                days, texts, size = [], [], 0
        yield days, texts

    @once
    def _months(self) -> dict[str, Q]:
        """For each list, the vhosts' months that are merged, and of which every day is asked for."""
        if not (
            merged := MonthlyList.objects.filter(self._vhost_days).values_list("dimension", "vhost", "day", "days")
        ):
            return {}
        asked = Counter(self.days.select("vhost_id", col("day").dt.month_start()).iter_rows())
        vhosts: dict[str, dict[date, list[int]]] = defaultdict(lambda: defaultdict(list))
        for name, vhost_id, month, days in merged:
            if asked[vhost_id, month] == days:
                vhosts[name][month].append(vhost_id)
        return {
            name: reduce(or_, (Q(vhost__in=ids, day__range=(month, month_end(month))) for month, ids in own.items()))
            for name, own in vhosts.items()
        }


class FromDetail:
    """All that is wanted is counted at once, in one reading of the detail."""

    def __init__(self, vhost_days: Q, wanted: Wanted, progress: Progress | None = None) -> None:
        self._wanted = wanted
        self._lists = {
            listing.name: pl.DataFrame(schema={"key": pl.String, "day": pl.Date}).with_columns(
                pl.lit(0, type_of_sum(name)).alias(name) for name in listing.measures_among(wanted.measures)
            )
            for listing in wanted.lists
        }
        self._totals = [pl.DataFrame(schema=_DAYS)]
        self._ids = {kind: [pl.DataFrame(schema={"day": pl.Date, "id": pl.UInt64})] for kind in ID_SETS}
        limits.heavy()
        plans = plans_for(vhost_days, narrow=len(wanted.lists) <= 2)
        for done, (plan, made) in enumerate(
            zip(plans, _in_turn(_counters, partial(_count, wanted), plans), strict=True)
        ):
            self._add(plan, made)
            held = [*self._lists.values(), *chain.from_iterable(self._ids.values())]
            limits.check(self, sum(rows.estimated_size() for rows in held))
            if progress:
                progress(done + 1, len(plans))

    @once
    def days(self) -> pl.DataFrame:
        return pl.concat(self._totals, how="diagonal").group_by("day", "vhost_id").sum()

    def ids(self, kind: str) -> pl.DataFrame:
        return pl.concat(self._ids[kind])

    def rows(self, name: str, *, by_day: bool = False) -> pl.DataFrame:
        rows = self._lists[name]
        if by_day:
            return rows
        return _added_up([rows.drop("day")]) if name in (self._wanted.by_unit or ()) else rows.drop("day")

    def _add(self, plan: Plan, made: Summaries) -> None:
        units = pl.DataFrame({"day": [u.day for u in plan.units], "vhost_id": [u.vhost_id for u in plan.units]})
        for name, rows in made.lists.items():
            day = units["day"].gather(rows["unit"]) if name in (self._wanted.by_unit or ()) else pl.lit(None, pl.Date)
            rows = rows.with_columns(day=day).select(self._lists[name].columns)
            self._lists[name] = _checked(_added_up([self._lists[name], rows]))
        if self._wanted.totals:
            self._totals.append(made.totals.drop("unit").hstack(units[made.totals["unit"]]))
            for kind, ids in {"visitors": made.visitor_ids, "hosts": made.host_ids}.items():
                self._ids[kind].append(ids.select(day=units["day"].gather(ids["unit"]), id="id"))
                counts = ids["unit"].value_counts(name=kind).cast({kind: pl.Int64})
                self._totals.append(counts.drop("unit").hstack(units[counts["unit"]]))


def settle_ledger() -> None:
    """Call this before the snapshot in which the detail is read. Logs that overlap would otherwise count twice."""
    if not overlaps.are_settled():
        with locks.ledger():
            overlaps.settle()


def plans_for(vhost_days: Q, *, narrow: bool = False) -> list[Plan]:
    plans = planner.plan(list(VhostDay.objects.filter(vhost_days)), narrow=narrow)
    if gone := [unit.day for plan in plans for unit in plan.pruned_units]:
        message = _("Single requests are no longer kept for %(day)s and before, so those days can't be filtered.")
        raise BadQuery(message % {"day": max(gone)})
    return plans


def _in_turn(pool: ThreadPoolExecutor, work: Callable[[T], R], batches: Iterable[T]) -> Iterator[R]:
    """Only a few batches are queued at a time, so that a short report never waits for the whole of a long one."""
    queued: deque[Future[R]] = deque()
    try:
        for batch in batches:
            queued.append(pool.submit(copy_context().run, work, batch))
            if len(queued) == COUNTERS:
                yield queued.popleft().result()
        while queued:
            yield queued.popleft().result()
    finally:
        for each in queued:
            each.cancel()


def _count(wanted: Wanted, plan: Plan) -> Summaries:
    parts: list[Summaries] = []
    for frame in large_days.frames(data_store(), plan, wanted.facts(plan.setting)):
        limits.check()
        parts = [Summaries.joined([*parts, summarise(frame, plan.setting, wanted)])]
        if plan.parts > 1:
            parts[0].lists = {name: _checked(_added_up([rows])) for name, rows in parts[0].lists.items()}
    return parts[0]


def _checked(rows: pl.DataFrame) -> pl.DataFrame:
    if rows.height > MOST_ROWS:
        message = _("A list in this report has over %(count)s rows. Shorten the range, or add a filter.")
        raise BadQuery(message % {"count": number(MOST_ROWS)})
    return rows


def _added_up(parts: list[pl.DataFrame]) -> pl.DataFrame:
    rows = pl.concat(parts)
    keys = [name for name in ("unit", "key", "day") if name in rows and rows[name].null_count() < max(1, rows.height)]
    others = [col(name).first() if name == "day" else col(name).sum() for name in rows.columns if name not in keys]
    return rows.lazy().group_by(keys).agg(others).select(rows.columns).collect(engine="streaming")


def _repeated(days: list[date], counts: list[int]) -> pl.Series:
    frame = pl.DataFrame({"day": days, "count": counts}, schema={"day": pl.Date, "count": pl.UInt32})
    return frame.select(col("day").repeat_by("count").explode(empty_as_null=False)).to_series()
