"""The one function that answers a query."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cache, partial
from typing import Any

import polars as pl
from django.db import connection, transaction
from django.utils.translation import gettext as _
from polars import col

from ingest.counting import beacons_and_events
from ingest.counting.dimensions import DIMENSIONS, EXCLUDED, LOGGED, MEASURES
from ingest.counting.summariser import Wanted
from ingest.enrich.targets import decoded
from ingest.frames.coded import rewrite
from ingest.frames.special_keys import OTHER, SEPARATOR
from reports.engine import filters, limits, shortfalls, sources
from reports.engine.filters import Filter
from reports.engine.query import Query
from reports.engine.sections import lists, times
from reports.engine.sections.kind import Kind, Material
from reports.engine.shortfalls import Shortfalls
from reports.engine.sources import FromDetail, Progress, SectionData, Stored
from reports.wording import labels, units
from reports.wording.exceptions import BadQuery

TOTALS = ("requests", "bytes", "pages", "visitors", "visits", "hosts", "bot_requests")
BETWEEN_PARTS = " | "
_NO_VISITS = {"bounce_rate": None, "mean_visit_seconds": None}
Row = dict[str, Any]


@dataclass
class Section:
    kind: Kind
    rows: list[Row] = field(default_factory=list)
    count: int = 0  # of all its rows, before the limit
    order: str = ""
    is_cut: bool = False  # on some day it had too many, and the rest are in OTHER
    note: str = ""
    unavailable: bool = False  # the logs can't fill it, and the note says so

    @property
    def title(self) -> str:
        if self.kind.name == lists.BREAKDOWN:
            return _("Breakdown by %(dimensions)s") % {"dimensions": ", ".join(self.kind.headings).lower()}
        return _(self.kind.title)

    def keys(self, row: Row) -> list[str]:
        """One for each of the kind's headings."""
        return list(row["parts"].values()) if "parts" in row else [row["key"]]

    def labels(self, row: Row) -> list[str]:
        names = self.kind.parts or ("all" if row["key"] == "all" else self.kind.name,)
        return [labels.of_key(key, name) for key, name in zip(self.keys(row), names, strict=True)]

    def as_read(self) -> list[Row]:
        """The rows in the order in which people read them: a tree goes depth first, the largest branch first."""
        if not self.rows or "depth" not in self.rows[0]:
            return self.rows
        rank = {row["key"]: number for number, row in enumerate(self.rows)}

        def lineage(key: str) -> list[int]:
            return [rank[key[: end + 1]] for end, letter in enumerate(key) if letter == "/" and key[: end + 1] in rank]

        return sorted(self.rows, key=lambda row: lineage(row["key"]) or [len(rank)])


@dataclass
class Report:
    query: Query
    sections: dict[str, Section]
    totals: Row = field(default_factory=dict)  # TOTALS, and those of the visits
    shortfalls: Shortfalls = field(default_factory=Shortfalls)
    ended_totals: Row = field(default_factory=dict)  # without today, if the query is to be compared and reaches it
    logged: dict[str, int] = field(default_factory=dict)  # with the totals: how many requests have each fact
    extra: dict[str, Section] = field(default_factory=dict)


def run(query: Query, progress: Progress | None = None) -> Report:
    kinds = query.kinds()
    if query.filters or any(map(_needs_detail, kinds)):
        sources.settle_ledger()
    with snapshot():
        stored = Stored(query.vhost_days(), [query.only] if query.only else MEASURES)
        logged = cache(lambda: dict(Stored(query.vhost_days(), ["requests"]).rows(LOGGED).iter_rows()))
        remarks = {kind.name: _remark(query, kind, logged) for kind in kinds}
        counted = [kind for kind in kinds if not remarks[kind.name][1] or kind.name in query.extra]
        source = _source(query, counted, stored, progress)
        vhosts = {grant.vhost.pk: grant.vhost.name for grant in query.grants}
        day_before = cache(lambda: _day_before(query, counted))
        material = Material(
            source, stored, day_before, query.first, query.last_ended, vhosts, query.vhost_days(), query.measure
        )
        report = Report(query, {})
        for kind in kinds:
            note, unavailable = remarks[kind.name]
            own = material if query.filters or _needs_detail(kind) else replace(material, source=stored)
            if kind.name in query.extra:
                report.extra[kind.name] = Section(kind, kind.rows(own).to_dicts())
            if kind.name in (*query.sections, lists.BREAKDOWN):
                section = Section(kind) if unavailable else _section(query, kind, kind.rows(own))
                report.sections[kind.name] = replace(section, note=note or kind.note, unavailable=unavailable)
        if query.totals:
            totals = times.totals_by(source if query.filters else stored, pl.lit("")).drop("key")
            report.totals = next(totals.iter_rows(named=True), dict.fromkeys(totals.columns, 0) | _NO_VISITS)
            if query.first <= query.last_ended < query.last and query.compared:
                parts = times.totals_by(source if query.filters else stored, col("day") <= query.last_ended)
                report.ended_totals = next(parts.filter("key").iter_rows(named=True), dict.fromkeys(totals.columns, 0))
            report.logged = logged()
            report.shortfalls = _shortfalls(report, stored, logged())
    return report


@contextmanager
def snapshot() -> Iterator[None]:
    """Totals and sections agree, even if a day is replaced between their queries."""
    if connection.in_atomic_block:
        yield
        return
    with transaction.atomic(), connection.cursor() as cursor:
        cursor.execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ")
        yield


def _needs_detail(kind: Kind) -> bool:
    return kind.name == lists.BREAKDOWN or bool(kind.listing and not kind.listing.stored)


def _remark(query: Query, kind: Kind, logged: Callable[[], dict[str, int]]) -> tuple[str, bool]:
    """What there is to say of a section before it is counted, and whether that is all."""
    note, unavailable = shortfalls.unlogged(kind.needs, logged()) if kind.needs else ("", False)
    if unavailable:
        return note, True
    if "host" in kind.parts and any(grant.vhost.masked for grant in query.grants):
        note = f"{note} {_('Where a site’s addresses are masked, a row stands for a whole network.')}".strip()
    if kind.most_days and query.days > kind.most_days:
        return _("This is made for ranges of up to %(days)s days.") % {"days": kind.most_days}, True
    if kind.listing and not kind.listing.stored:
        try:
            sources.plans_for(query.vhost_days())
        except BadQuery as error:
            return str(error), True
    return note or (_(kind.filtered_note) if query.filters and kind.filtered_note else ""), False


def _source(query: Query, kinds: list[Kind], stored: SectionData, progress: Progress | None = None) -> SectionData:
    kinds = [kind for kind in kinds if query.filters or _needs_detail(kind)]
    if not (kinds or (query.filters and query.totals)):
        return stored
    totals = bool(query.filters) and (query.totals or any(kind.totals for kind in kinds))
    wanted = Wanted(
        tuple({kind.listing: None for kind in kinds if kind.listing}),
        (query.only,) if query.only and not totals else MEASURES,
        totals,
        filters.conditions([*query.filters, *[Filter.exactly("measure", query.measure)] * bool(query.measure)]),
        by_unit=frozenset(kind.listing.name for kind in kinds if kind.listing and kind.by_day),
    )
    return FromDetail(query.vhost_days(), wanted, progress)


def _day_before(query: Query, kinds: list[Kind]) -> tuple[SectionData, SectionData] | None:
    before = replace(query, last=query.first, by=(), totals=True).period_before()
    if before is None:
        return None
    return _source(
        before, [kind for kind in kinds if kind.name == "event_retention"], stored := Stored(before.vhost_days())
    ), stored


def _section(query: Query, kind: Kind, rows: pl.DataFrame) -> Section:
    is_cut = OTHER in rows["key"] or ("cut" in rows and bool(rows["cut"].any()))
    rows, is_limited = rows.drop("cut", strict=False), kind.order or query.paged
    limits.check(kind.name, limits.ROW_BYTES * (min(rows.height, query.limit) if is_limited else rows.height))
    if not is_limited:
        return Section(kind, _with_parts(kind, rows.to_dicts()), rows.height, is_cut=is_cut)
    if query.search:
        texts = _as_shown(kind, rows["key"]).str.to_lowercase()
        rows = rows.filter(texts.str.contains_any([query.search.lower(), decoded(query.search).lower()]))
    if query.among:
        rows = rows.filter(col("key").str.replace_all(SEPARATOR, BETWEEN_PARTS, literal=True).is_in(query.among))
    if query.only in rows:
        rows = rows.filter(col(query.only) > 0)
    numbers = [name for name in rows.columns if name in units.COLUMNS]
    order = next((name for name in (query.order, kind.order, query.only) if name in numbers), "")
    top = rows.lazy().sort(order, "key", descending=[True, False], nulls_last=True) if order else rows.lazy()
    top = top.head(min(rows.height, query.offset + query.limit))
    return Section(kind, _with_parts(kind, top.collect().slice(query.offset).to_dicts()), rows.height, order, is_cut)


def _with_parts(kind: Kind, rows: list[Row]) -> list[Row]:
    for row in rows if len(kind.parts) > 1 else []:
        keys = row["key"].split(SEPARATOR)
        parts = keys if len(keys) > 1 else keys * len(kind.parts)
        row |= {"key": BETWEEN_PARTS.join(keys), "parts": dict(zip(kind.parts, parts, strict=True))}
    return rows


def _as_shown(kind: Kind, keys: pl.Series) -> pl.Series:
    """Each key, followed by the labels of its parts."""
    parts = keys.str.splitn(SEPARATOR, len(kind.parts) or 1).struct.unnest()
    shown = [
        rewrite(part, "" if name in labels.RELABELLED else r"^[(-]", partial(labels.of_key, dimension=name))
        for part, name in zip(parts, kind.parts or [kind.name], strict=True)
    ]
    return pl.select(pl.concat_str(keys, *shown, separator=SEPARATOR, ignore_nulls=True)).to_series()


def _shortfalls(report: Report, stored: SectionData, logged: dict[str, int]) -> Shortfalls:
    found = shortfalls.of(report.query)
    found.excluded_requests = int(stored.rows(EXCLUDED)["requests"].sum())
    found.rejected_measures = logged.get(beacons_and_events.REJECTED, 0)
    found.cut_sections = [section.title for section in report.sections.values() if section.is_cut]
    facts = dict.fromkeys(["address", "bytes", *(DIMENSIONS[each.dimension].needs for each in report.query.filters)])
    found.unlogged = [note for fact in facts if (note := shortfalls.unlogged(fact, logged)[0])]
    return found
