"""The lists of what pages and apps report about themselves: timing beacons, and events. No Django here."""

from collections.abc import Iterator, Sequence

import polars as pl
from polars import col

from ingest import filters
from ingest.columns import Columns, keyed
from ingest.dimensions import DIMENSIONS, Listing
from ingest.distinct import Coded, encode
from ingest.enrich import measures, scales
from ingest.filters import Condition
from ingest.grouping import added_up
from ingest.hits import Hits
from ingest.keys import SEPARATOR

REJECTED = "rejected measures"  # a key in the list of what was logged
BEACONS_AT_ONCE = 400_000


def events(hits: Hits, listings: Sequence[Listing], conditions: Sequence[Condition]) -> dict[str, pl.DataFrame]:
    rows = filters.signals_among(hits, hits.event.arg_true(), conditions)
    columns, values = Columns.of(hits, rows), hits.unit.gather(rows).to_frame()
    return {each.name: _counted(each, values, columns) if rows.len() else _none(each) for each in listings}


def timings(hits: Hits, listings: Sequence[Listing], conditions: Sequence[Condition]) -> dict[str, pl.DataFrame]:
    """Histograms: each key ends in a measure and a bucket. `REJECTED` has the `requests` that are bad measures."""
    named = [each for each in conditions if each.dimension.name == "measure"]
    others = [
        Condition(DIMENSIONS["timed_page"], each.pattern, each.negated) if each.dimension.name == "page" else each
        for each in conditions
        if each not in named
    ]
    rows = filters.signals_among(hits, hits.beacon.arg_true(), others)
    made = {each.name: _none(each) for each in listings}
    rejected = [pl.DataFrame(schema={"unit": pl.UInt32, "requests": pl.UInt32})]
    columns, parts = Columns.of(hits, rows), {each: list[pl.DataFrame]() for each in listings}
    for beacons, values, buckets, bad in _measures(hits, rows, named):
        rejected.append(bad.value_counts(name="requests"))
        for listing in listings:
            parts[listing].append(_histogram(listing, values, [columns[d].take(beacons) for d in listing.by], buckets))
    for listing in listings if rows.len() else []:
        made[listing.name] = pl.concat(parts.pop(listing)).group_by("unit", "key").sum()
    return made | {REJECTED: pl.concat(rejected).group_by("unit").sum().with_columns(key=pl.lit(REJECTED))}


def _measures(
    hits: Hits, rows: pl.Series, named: list[Condition]
) -> Iterator[tuple[pl.Series, pl.DataFrame, Coded, pl.Series]]:
    """Of the good ones: their beacons among `rows`, their values, names and buckets. Of the bad, their units."""
    for start in range(0, rows.len(), BEACONS_AT_ONCE):
        some = rows.slice(start, BEACONS_AT_ONCE)
        distinct, codes, owners = measures.each_of(hits.fact("measures").gather(some))
        units, wanted = hits.unit.gather(some).gather(owners), distinct["name"].is_not_null()
        bad = units.filter(~wanted.gather(codes))
        for condition in named:
            wanted &= distinct["name"].str.contains(condition.pattern) != condition.negated
        kept, codes = (kept := wanted.gather(codes)), codes.filter(kept)
        buckets = encode(distinct["name"] + SEPARATOR + scales.histogram(distinct["microseconds"] / 1000).texts())
        values = pl.DataFrame([units.filter(kept), distinct["microseconds"].gather(codes)])
        yield owners.filter(kept) + start, values, buckets.take(codes), bad


def _histogram(listing: Listing, values: pl.DataFrame, by: list[Coded], buckets: Coded) -> pl.DataFrame:
    groups, coded = added_up(values, [*by, buckets], count=True)
    rows = keyed(groups, [*listing.by, DIMENSIONS["timed_page"]], coded).rename({"requests": "count"})
    return rows.select("unit", "key", *listing.measures)


def _counted(listing: Listing, values: pl.DataFrame, columns: Columns) -> pl.DataFrame:
    groups, coded = added_up(values, [columns[dimension] for dimension in listing.by], count=True)
    return keyed(groups, listing.by, coded).select("unit", "key", count=col("requests"))


def _none(listing: Listing) -> pl.DataFrame:
    return pl.DataFrame(schema={"unit": pl.UInt32, "key": pl.String, **dict.fromkeys(listing.measures, pl.Int64)})
