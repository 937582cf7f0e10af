"""The one summariser: from the hits of many vhost-days to their totals, ids and lists. No Django here."""

from collections import defaultdict
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import reduce
from operator import and_

import polars as pl
from polars import col

from ingest.counting import beacons_and_events, exclusions, filters
from ingest.counting.dimension_values import Columns, base_column, keyed
from ingest.counting.dimensions import (
    BEACON,
    DIMENSIONS,
    EVENT,
    EXCLUDED,
    FLAGS,
    LISTINGS,
    LOGGED,
    MEASURES,
    Base,
    Listing,
)
from ingest.counting.filters import Condition
from ingest.counting.hits import DECIDING_FACTS, Hits, Setting
from ingest.enrich.clients import before_proxies, stable_ids
from ingest.enrich.rules import Counting
from ingest.frames.group_sums import added_up, type_of_sum
from ingest.frames.once import once

TOTALS = (*MEASURES, "bounces", "visit_seconds")
MANY_HITS = 200_000
_listers = ThreadPoolExecutor(1 + pl.thread_pool_size())
_FLAG_OF = {"pages": "page", "visits": "visit", "bot_requests": "bot"}


@dataclass(frozen=True)
class Wanted:
    """By default, all that a stored summary holds."""

    lists: tuple[Listing, ...] = tuple(listing for listing in LISTINGS.values() if listing.stored)
    measures: tuple[str, ...] = MEASURES
    totals: bool = True  # with all measures, and the ids
    conditions: tuple[Condition, ...] = ()
    id_key: bytes | None = None  # without it, the ids are quicker to make, and fit only to be counted at once
    by_unit: frozenset[str] | None = None  # the lists that keep their units apart, if not all do

    def of(self, signal: str = "") -> list[Listing]:
        return [listing for listing in self.lists if listing.signal == signal]

    @once
    def bases(self) -> set[Base]:
        flags = {_FLAG_OF[name] for name in self.measures if name in _FLAG_OF}
        flags |= {flag for listing in self.lists for flag in listing.flags}
        return {dimension.base for listing in self.lists for dimension in listing.by} | {FLAGS[f] for f in flags}

    @property
    def decided(self) -> bool:
        return any(base.decided for base in self.bases)

    @property
    def pages_only(self) -> bool:
        return not self.totals and set(self.measures) <= {"pages", "visits"}

    @property
    def sole_flag(self) -> set[str]:
        """If there is one measure, the hits that don't add to it need no rows."""
        return {_FLAG_OF[name] for name in self.measures if name in _FLAG_OF and len(self.measures) == 1}

    def facts(self, setting: Setting) -> list[str]:
        """The columns of the detail that it takes."""
        bases = self.bases | {base for condition in self.conditions for base in condition.bases}
        facts = {fact for base in bases for fact in base.facts} | {"bytes"} & set(self.measures)
        facts |= {exclusions.KINDS.get(rule.kind, "time") for u in setting.units for rule in u.rules.counting.rules}
        if any(base.decided for base in bases):
            facts |= set(DECIDING_FACTS)
            in_order = "visits" in self.measures and not all(d.base.of_moment for each in self.lists for d in each.by)
            if in_order or any(unit.rules.counting.strict_bots for unit in setting.units):
                facts.add("referrer")
        return sorted(facts | {"time"} | ({"forwarded_for"} if "address" in facts else set()))


@dataclass
class Summaries:
    """Each frame has a `unit` column, which numbers the vhost-day."""

    lists: dict[str, pl.DataFrame]  # key and measures
    totals: pl.DataFrame = field(default_factory=pl.DataFrame)  # TOTALS
    visitor_ids: pl.DataFrame = field(default_factory=pl.DataFrame)  # id
    host_ids: pl.DataFrame = field(default_factory=pl.DataFrame)  # id

    @classmethod
    def joined(cls, parts: list["Summaries"]) -> "Summaries":
        return cls(
            {name: pl.concat(part.lists[name] for part in parts) for name in parts[0].lists},
            pl.concat(part.totals for part in parts),
            pl.concat(part.visitor_ids for part in parts),
            pl.concat(part.host_ids for part in parts),
        )


def summarise(frame: pl.DataFrame, setting: Setting, wanted: Wanted) -> Summaries:
    """`frame` is as for `Hits`, but with the addresses as logged. It holds all the hits of each client in it."""
    parts = []
    for hits, excluded in counted(frame, setting):
        made = Summaries({})
        if wanted.totals or wanted.of():
            kept, found = filters.matching(
                hits, wanted.conditions, decided=wanted.decided, pages_only=wanted.pages_only
            )
            made = _Summariser(kept, found, wanted).summaries()
        for signal, lists_of in {BEACON: beacons_and_events.timings, EVENT: beacons_and_events.events}.items():
            if listings := wanted.of(signal):
                made.lists |= lists_of(hits, listings, wanted.conditions)
        rejected = made.lists.pop(beacons_and_events.REJECTED, pl.DataFrame())
        if wanted.id_key:
            logged = pl.concat([_logged(hits), rejected], how="diagonal_relaxed")
            for name, rows in {EXCLUDED: excluded, LOGGED: logged}.items():
                missing = (pl.lit(0).alias(measure) for measure in MEASURES if measure not in rows)
                made.lists[name] = rows.with_columns(missing).select("unit", "key", *_as_sums(MEASURES))
        parts.append(made)
    return Summaries.joined(parts)


def counted(frame: pl.DataFrame, setting: Setting) -> Iterator[tuple[Hits, pl.DataFrame]]:
    """For each way of counting: the hits that its rules keep, and what they took."""
    ways: list[Counting] = list(dict.fromkeys(unit.rules.counting for unit in setting.units))
    groups = [(ways[0], frame)]
    if len(ways) > 1 and frame.height:
        numbers = {way: number for number, way in enumerate(ways)}
        way = pl.Series([numbers[unit.rules.counting] for unit in setting.units]).gather(frame["unit"])
        groups = [(ways[group["way"][0]], group) for group in frame.with_columns(way=way).partition_by("way")]
    for counting, group in groups:
        if "address" in group:
            group = group.with_columns(address=before_proxies(group, counting.patterns("trust proxy")))
        kept, excluded = exclusions.split(group, counting)
        yield Hits(kept, setting, counting), excluded


class _Summariser:
    """Hits are grouped only by bases. Lists that follow from one base are then made from its groups."""

    def __init__(self, hits: Hits, found: pl.Series | None, wanted: Wanted) -> None:
        self._hits, self._found, self._wanted = hits, found, wanted
        self._picked: dict[frozenset[str], tuple[pl.Series | None, pl.DataFrame]] = {}
        values = {"unit": hits.unit}
        if "bytes" in wanted.measures:
            values["bytes"] = hits.fact("bytes").fill_null(0)
        values |= {name: self._flag(flag) for name, flag in _FLAG_OF.items() if name in wanted.measures}
        if any(listing.timed for listing in wanted.of()):
            values["microseconds"] = (hits.fact("response_ms") * 1000).round().cast(pl.Int64)
        self._values = pl.DataFrame(values).rechunk()

    def summaries(self) -> Summaries:
        made, alike = Summaries({}), defaultdict(list)
        for listing in self._wanted.of():
            by_unit = self._wanted.by_unit is None or listing.name in self._wanted.by_unit
            bases = tuple(dict.fromkeys(dimension.base for dimension in listing.by))
            alike[
                listing.flags | self._wanted.sole_flag,
                None if all(b.few for b in bases) else bases,
                listing.timed,
                by_unit,
            ].append(listing)

        def lists_of(kind: tuple) -> dict[str, pl.DataFrame]:
            (flags, _bases, timed, by_unit), listings = kind, alike[kind]
            bases = tuple(dict.fromkeys(dimension.base for listing in listings for dimension in listing.by))
            groups, columns = self._grouped(flags, bases, timed=timed, by_unit=by_unit)
            return {listing.name: _listed(listing, groups, columns, len(bases)) for listing in listings}

        # Those with the most lists first. They spend long in Python, while the others can go on in Polars.
        kinds = sorted(alike, key=lambda kind: -len(alike[kind]))
        for lists in (_listers.map if self._hits.count > MANY_HITS and kinds[1:] else map)(lists_of, kinds):
            made.lists |= lists
        if self._wanted.totals:
            self._add_totals(made)
        return made

    def _flag(self, name: str) -> pl.Series:
        return self._visit if name == "visit" else getattr(self._hits, name)

    @once
    def _visit(self) -> pl.Series:
        return self._hits.visit_flags(self._found)

    def _having(self, flags: frozenset[str]) -> tuple[pl.Series | None, pl.DataFrame]:
        """The rows of the matching hits that have these flags (None for all), and their values."""
        if flags not in self._picked:
            masks = [*map(self._flag, flags), *([] if self._found is None else [self._found])]
            mask = reduce(and_, masks) if masks else None
            self._picked[flags] = (None, self._values) if mask is None else (mask.arg_true(), self._values.filter(mask))
        return self._picked[flags]

    def _grouped(
        self, flags: frozenset[str], bases: tuple[Base, ...], *, timed: bool = False, by_unit: bool = True
    ) -> tuple[pl.DataFrame, Columns]:
        """The measures by unit and bases, and the dimensions' values for those groups."""
        rows, values = self._having(flags)
        values = values if timed else values.drop("microseconds", strict=False)
        values = values if by_unit else values.with_columns(unit=pl.lit(0, pl.UInt32))
        groups, coded = added_up(values, [base_column(self._hits, rows, base) for base in bases], count=True)
        groups = groups.select("unit", *self._wanted.measures, *["microseconds"] * timed)
        return groups, Columns(dict(zip(bases, coded, strict=True)).__getitem__, self._hits.counting)

    def _add_totals(self, made: Summaries) -> None:
        hits, (rows, values), starts = self._hits, self._having(frozenset()), self._visit.arg_true()
        visits = hits.visits.each[hits.visit_number.gather(starts)].with_columns(unit=hits.unit.gather(starts))
        engagement = visits.group_by("unit").agg(bounces=(col("depth") == 1).sum(), visit_seconds=col("seconds").sum())
        if (hosts := made.lists.get("hosts")) is None or self._wanted.by_unit is not None or hits.counting.masked:
            hosts, (clients,) = added_up(values, [hits.client if rows is None else hits.client.take(rows)], count=True)
            hosts = hosts.with_columns(key=clients.texts())
        totals = hosts.group_by("unit").agg(col(MEASURES).sum()).join(engagement, on="unit", how="left")
        made.totals = totals.select("unit", *_as_sums(TOTALS)).fill_null(0)
        host_ids, agent_ids = self._ids(hits.client.keys, b"host"), self._ids(hits.caller.keys, b"agent")
        made.host_ids = hosts.select("unit", id=col("key").replace_strict(hits.client.keys, host_ids, default=None))
        ids = host_ids.gather(hits.client.codes.gather(starts)) ^ agent_ids.gather(hits.caller.codes.gather(starts))
        made.visitor_ids = visits.select("unit", id=ids).unique()

    def _ids(self, values: pl.Series, kind: bytes) -> pl.Series:
        key = self._wanted.id_key
        return stable_ids(values, key, kind) if key else values.hash(len(kind))


def _as_sums(measures: tuple[str, ...]) -> list[pl.Expr]:
    return [col(name).cast(type_of_sum(name)) for name in measures]


def _listed(listing: Listing, groups: pl.DataFrame, columns: Columns, bases: int) -> pl.DataFrame:
    coded = [columns[dimension] for dimension in listing.by]
    if bases > len({dimension.base for dimension in listing.by}) or any(each.meaning for each in listing.by):
        groups, coded = added_up(groups, coded)  # several groups have come to mean the same
    return keyed(groups, listing.by, coded)


def _logged(hits: Hits) -> pl.DataFrame:
    """How many requests have each fact that a section needs. All have a `time`."""
    names = sorted({dimension.needs for dimension in DIMENSIONS.values()} - {""} | {"time"})
    derived = {"server": hits.server.codes, "labels": hits.labels.codes, EVENT: hits.event.replace(False, None)}
    facts = {name: derived[name] if name in derived else hits.fact(name) for name in names}
    present = {name: fact.is_not_null() for name, fact in facts.items() if fact.null_count() < hits.count}
    some = [name for name, flags in present.items() if not flags.all()]
    counts, _ = added_up(pl.DataFrame({"unit": hits.unit} | {name: present[name] for name in some}), [], count=True)
    counts = counts.select("unit", *(col(name if name in some else "requests").alias(name) for name in present))
    rows = counts.unpivot(index="unit", variable_name="key", value_name="requests").cast({"requests": pl.Int64})
    return rows.filter(col("requests") > 0)
