"""The one function that answers a query: `run`."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cache
from typing import NamedTuple

import polars as pl
from django.db import connection, transaction
from django.utils.translation import gettext as _
from polars import col

from ingest.counting import beacons_and_events
from ingest.counting.dimensions import DIMENSIONS, EXCLUDED, LOGGED, MEASURES
from ingest.counting.summariser import Wanted
from reports.engine import filters, shortfalls, sources
from reports.engine.filters import Filter
from reports.engine.query import Query
from reports.engine.section_rows import Row as Row
from reports.engine.section_rows import Section as Section
from reports.engine.section_rows import make_section
from reports.engine.sections import lists, times
from reports.engine.sections.kind import DayBefore, Kind, Material
from reports.engine.shortfalls import Shortfalls
from reports.engine.sources import FromDetail, Progress, SectionData, Stored
from reports.wording.exceptions import BadQuery

TOTALS = ("requests", "bytes", "pages", "visitors", "visits", "hosts", "bot_requests")
_NO_VISITS = {"bounce_rate": None, "mean_visit_seconds": None}


@dataclass
class Report:
    """The answer to a query. Every page, file and API response is made from one."""

    query: Query
    sections: dict[str, Section]
    totals: Row = field(default_factory=dict)  # TOTALS, and those of the visits
    shortfalls: Shortfalls = field(default_factory=Shortfalls)
    ended_totals: Row = field(default_factory=dict)  # without today, if the query is to be compared and reaches it
    logged: dict[str, int] = field(default_factory=dict)  # with the totals: how many requests have each fact
    extra: dict[str, Section] = field(default_factory=dict)  # the query's `extra` sections, with all their rows


class _Remark(NamedTuple):
    """What there is to say of a section before it is counted."""

    note: str
    unavailable: bool = False  # it can't be counted at all


def run(query: Query, progress: Progress | None = None) -> Report:
    """Count the sections and totals that a query asks for, all from one snapshot of the database."""
    kinds = query.kinds()
    if query.filters or any(map(_needs_detail, kinds)):
        sources.settle_ledger()

    # These two are read only if they turn out to be needed, and then once.
    @cache
    def count_logged_facts() -> dict[str, int]:
        return dict(Stored(query.vhost_days(), ["requests"]).rows(LOGGED).iter_rows())

    @cache
    def open_day_before() -> DayBefore | None:
        return _open_day_before(query, counted)

    with snapshot():
        stored = Stored(query.vhost_days(), _list_measures(query))
        remarks = {kind.name: _make_remark(query, kind, count_logged_facts) for kind in kinds}
        counted = [kind for kind in kinds if not remarks[kind.name].unavailable or kind.name in query.extra]
        material = Material(
            source=_choose_source(query, counted, stored, progress),
            stored=stored,
            day_before=open_day_before,
            first=query.first,
            last=query.last_ended,
            vhosts={grant.vhost.pk: grant.vhost.name for grant in query.grants},
            vhost_days=query.vhost_days(),
            measure=query.measure,
        )
        report = Report(query, {})
        for kind in kinds:
            _add_section(report, kind, material, remarks[kind.name])
        if query.totals:
            _add_totals(report, material.source if query.filters else stored)
            report.logged = count_logged_facts()
            report.shortfalls = _find_shortfalls(report, stored)
    return report


@contextmanager
def snapshot() -> Iterator[None]:
    """Read the database as it was at one moment, so that totals and sections agree even if a day is replaced."""
    if connection.in_atomic_block:  # only a new transaction can choose its isolation
        yield
        return
    with transaction.atomic(), connection.cursor() as cursor:
        cursor.execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ")
        yield


def _needs_detail(kind: Kind) -> bool:
    """Say whether the summaries lack this kind of section, so that it is counted from the detail even unfiltered."""
    if kind.name == lists.BREAKDOWN:
        return True
    return kind.listing is not None and not kind.listing.stored


def _list_measures(query: Query) -> Sequence[str]:
    if query.only:
        return (query.only,)
    return MEASURES


def _make_remark(query: Query, kind: Kind, count_logged_facts: Callable[[], dict[str, int]]) -> _Remark:
    """Decide whether a section can be counted for this query, and what its note says."""
    note = ""
    if kind.needs:
        note, none_has_it = shortfalls.describe_unlogged(kind.needs, count_logged_facts())
        if none_has_it:
            return _Remark(note, unavailable=True)
    if "host" in kind.parts and any(grant.vhost.masked for grant in query.grants):
        masked = _("Where a site’s addresses are masked, a row stands for a whole network.")
        note = f"{note} {masked}".strip()
    if kind.most_days and query.days > kind.most_days:
        note = _("This is made for ranges of up to %(days)s days.") % {"days": kind.most_days}
        return _Remark(note, unavailable=True)
    if kind.listing and not kind.listing.stored:
        try:
            sources.plan_reading(query.vhost_days())
        except BadQuery as error:  # the detail of some days is no longer kept
            return _Remark(str(error), unavailable=True)
    if not note and query.filters and kind.filtered_note:
        note = _(kind.filtered_note)
    return _Remark(note)


def _choose_source(
    query: Query, kinds: list[Kind], stored: SectionData, progress: Progress | None = None
) -> SectionData:
    """Return the summaries if they can answer the query. Otherwise count what they can't from the detail."""
    if query.filters:
        wants_totals = query.totals or any(kind.totals for kind in kinds)
    else:
        kinds = [kind for kind in kinds if _needs_detail(kind)]
        wants_totals = False
    if not kinds and not wants_totals:
        return stored

    all_filters = list(query.filters)
    if query.measure:
        all_filters.append(Filter.exactly("measure", query.measure))
    listings = dict.fromkeys(kind.listing for kind in kinds if kind.listing)  # several kinds may share one
    wanted = Wanted(
        tuple(listings),
        MEASURES if wants_totals else tuple(_list_measures(query)),
        wants_totals,
        filters.make_conditions(all_filters),
        by_unit=frozenset(kind.listing.name for kind in kinds if kind.listing and kind.by_day),
    )
    return FromDetail(query.vhost_days(), wanted, progress)


def _open_day_before(query: Query, kinds: list[Kind]) -> DayBefore | None:
    """Open the numbers of the day before the range, which tell who came back on its first day."""
    first_day_alone = replace(query, last=query.first, by=(), totals=True)
    before = first_day_alone.period_before()
    if before is None:
        return None
    stored = Stored(before.vhost_days())
    kinds = [kind for kind in kinds if kind.name == "event_retention"]  # no other reads a list of that day
    return DayBefore(_choose_source(before, kinds, stored), stored)


def _add_section(report: Report, kind: Kind, material: Material, remark: _Remark) -> None:
    query = report.query
    if not query.filters and not _needs_detail(kind):
        material = replace(material, source=material.stored)
    if kind.name in query.extra:
        report.extra[kind.name] = Section(kind, kind.rows(material).to_dicts())
    if kind.name in query.sections or kind.name == lists.BREAKDOWN:
        if remark.unavailable:
            section = Section(kind, unavailable=True)
        else:
            section = make_section(query, kind, kind.rows(material))
        section.note = remark.note or kind.note
        report.sections[kind.name] = section


def _add_totals(report: Report, source: SectionData) -> None:
    query = report.query
    totals = times.sum_totals_by(source, pl.lit("")).drop("key")
    zeros = dict.fromkeys(totals.columns, 0)  # for a range without requests
    report.totals = next(totals.iter_rows(named=True), zeros | _NO_VISITS)
    if query.compared and query.first <= query.last_ended < query.last:
        has_ended = col("day") <= query.last_ended
        ended = times.sum_totals_by(source, has_ended).filter("key")
        report.ended_totals = next(ended.iter_rows(named=True), zeros)


def _find_shortfalls(report: Report, stored: SectionData) -> Shortfalls:
    """Find what the query's days lack, and add what only the counted report can tell."""
    found = shortfalls.find_shortfalls(report.query)
    found.excluded_requests = int(stored.rows(EXCLUDED)["requests"].sum())
    found.rejected_measures = report.logged.get(beacons_and_events.REJECTED, 0)
    found.cut_sections = [section.title for section in report.sections.values() if section.is_cut]
    needed_by_filters = [DIMENSIONS[each.dimension].needs for each in report.query.filters]
    for fact in dict.fromkeys(["address", "bytes", *needed_by_filters]):
        note, _none_has_it = shortfalls.describe_unlogged(fact, report.logged)
        if note:
            found.unlogged.append(note)
    return found
