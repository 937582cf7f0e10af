"""The lists of what pages and apps report about themselves: timing beacons, and events. No Django here."""

from collections.abc import Sequence

import polars as pl
from polars import col

from ingest.counting import filters
from ingest.counting.dimension_values import Columns, keyed
from ingest.counting.dimensions import DIMENSIONS, Base, Dimension, Listing
from ingest.counting.filters import Condition
from ingest.counting.hits import Hits
from ingest.enrich import measures, scales
from ingest.frames.coded import Coded, encode, new_table
from ingest.frames.group_sums import added_up, type_of_sum
from ingest.frames.special_keys import SEPARATOR

REJECTED = "rejected measures"  # a key in the list of what was logged
BEACONS_AT_ONCE = 100_000
_BUCKET = Dimension("", Base("bucket"))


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
    if rows.is_empty():
        return made
    columns = Columns.of(hits, rows)
    values, beacons, buckets, bad = _measures(hits, rows, named)
    for listing in listings:
        groups, coded = added_up(values, [*(columns[each].take(beacons) for each in listing.by), buckets], count=True)
        found = keyed(groups, [*listing.by, _BUCKET], coded).rename({"requests": "count"})
        made[listing.name] = found.select("unit", "key", *listing.measures)
    return made | {REJECTED: bad.value_counts(name="requests").with_columns(key=pl.lit(REJECTED))}


def _measures(hits: Hits, rows: pl.Series, named: list[Condition]) -> tuple[pl.DataFrame, pl.Series, Coded, pl.Series]:
    """Of the good ones: their values, their beacons among `rows`, their names and buckets. Of the bad, the units."""
    good, bad, table = [], [], new_table()
    for start in range(0, rows.len(), BEACONS_AT_ONCE):
        some = rows.slice(start, BEACONS_AT_ONCE)
        distinct, codes, owners = measures.each_of(hits.fact("measures").gather(some))
        units, wanted = hits.unit.gather(some).gather(owners), distinct["name"].is_not_null()
        bad.append(units.filter(~wanted.gather(codes)))
        for condition in named:
            wanted &= distinct["name"].str.contains(condition.pattern) != condition.negated
        bucket = distinct["name"] + SEPARATOR + scales.histogram(distinct["microseconds"] / 1000).texts()
        each = distinct.select("microseconds", bucket=bucket.cast(table))[codes]
        good.append(each.with_columns(unit=units, beacon=owners + start).filter(wanted.gather(codes)))
    found = pl.concat(good)
    return found.select("unit", "microseconds"), found["beacon"], encode(found["bucket"]), pl.concat(bad)


def _counted(listing: Listing, values: pl.DataFrame, columns: Columns) -> pl.DataFrame:
    groups, coded = added_up(values, [columns[dimension] for dimension in listing.by], count=True)
    return keyed(groups, listing.by, coded).select("unit", "key", count=col("requests"))


def _none(listing: Listing) -> pl.DataFrame:
    sums = {name: type_of_sum(name) for name in listing.measures}
    return pl.DataFrame(schema={"unit": pl.UInt32, "key": pl.String, **sums})
