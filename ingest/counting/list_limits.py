"""Keeping a vhost-day's lists to a size that can be stored. What is cut is added up as OTHER, so totals stay exact."""

from collections.abc import Callable
from functools import partial

import polars as pl
from polars import col

from ingest.counting.dimensions import BEACON, EVENT, LISTINGS, MAX_KEYS
from ingest.enrich.measures import STANDARD
from ingest.frames.special_keys import OTHER, SEPARATOR

MOST_MEASURES = 100  # names, in one list
MOST_USER_ROWS = 1_000_000  # of one list of events: a row for each user of each key
_OTHER, _NONE_FIRST = pl.lit(OTHER), col("count") < 0
Cut = Callable[[pl.DataFrame], pl.DataFrame]


def bounded(name: str, rows: pl.DataFrame) -> pl.DataFrame:
    listing = LISTINGS.get(name)
    if listing and listing.signal == BEACON:
        rows = _each_long(rows, MOST_MEASURES, partial(_fewer_measures, len(listing.by)))
        return _each_long(rows, MAX_KEYS, _fewer_histograms) if listing.by else rows
    if listing and listing.signal == EVENT:
        return _each_long(rows, MOST_USER_ROWS, partial(_fewer_users, len(listing.by)))
    return _each_long(rows, MAX_KEYS, _top_rows)


def belonging_together(name: str, rows: pl.DataFrame) -> pl.Series:
    """Hashes that are equal for the rows that must be cut as one."""
    listing = LISTINGS.get(name)
    if listing and listing.signal == BEACON:
        return rows.select(_parts(len(listing.by) + 2)[-2]).to_series().hash()
    return rows["key"].hash()


def _parts(count: int) -> list[pl.Expr]:
    return [col("key").str.splitn(SEPARATOR, count).struct[n] for n in range(count)]


def _key(*parts: pl.Expr) -> pl.Expr:
    return pl.concat_str(parts, separator=SEPARATOR)


def _each_long(rows: pl.DataFrame, most: int, cut: Cut) -> pl.DataFrame:
    if rows.height <= most:
        return rows
    if rows["unit"].min() == rows["unit"].max():
        return cut(rows)
    is_long = pl.len().over("unit") > most
    return pl.concat([rows.filter(~is_long), *map(cut, rows.filter(is_long).partition_by("unit"))])


def _top_rows(rows: pl.DataFrame) -> pl.DataFrame:
    """Of equals, those with the first keys. This is twice as quick as `top_k` by both columns."""
    named = rows.filter(col("key") != OTHER)
    least = named["requests"].top_k(MAX_KEYS).min()
    above, tied = named.filter(col("requests") > least), named.filter(requests=least)
    top = above.vstack(tied.filter(col("key") <= tied["key"].bottom_k(MAX_KEYS - above.height).max()))
    rest = rows.drop("unit", "key").sum() - top.drop("unit", "key").sum()
    return top.vstack(rest.with_columns(unit=rows["unit"][0], key=pl.lit(OTHER)).select(rows.columns).cast(rows.schema))


def _fewer_measures(dimensions: int, rows: pl.DataFrame) -> pl.DataFrame:
    *values, measure, bucket = _parts(dimensions + 2)
    return _folded(rows, measure, col("rank") < MOST_MEASURES, _key(*values, _OTHER, bucket), measure.is_in(STANDARD))


def _fewer_histograms(rows: pl.DataFrame) -> pl.DataFrame:
    """Each is kept whole or not at all, so that its percentiles are right."""
    histogram = col("key").str.strip_chars_end("0123456789.e+-")
    return _folded(
        rows, histogram, col("rows").cum_sum() <= MAX_KEYS, _key(_OTHER, _parts(2)[1]), _parts(3)[1].is_in(STANDARD)
    )


def _fewer_users(count: int, rows: pl.DataFrame) -> pl.DataFrame:
    """First the rarest users lose their names, and then the rarest keys."""
    rows = _folded(rows, col("key"), col("rank") < MOST_USER_ROWS, _key(*_parts(count)[:-1], _OTHER))
    nameless = col("key").str.ends_with(SEPARATOR + OTHER)
    rest = _folded(rows.filter(nameless), col("key"), col("rank") < MAX_KEYS, _key(*[_OTHER] * count))
    return rows.filter(~nameless).vstack(rest)


def _folded(
    rows: pl.DataFrame, group: pl.Expr, fits: pl.Expr, other_key: pl.Expr, first: pl.Expr = _NONE_FIRST
) -> pl.DataFrame:
    """The rows of the groups that don't fit, from the `first` and the most counted down, take the other key."""
    rows = rows.with_columns(group=group)
    groups = rows.group_by("group").agg(col("count").sum(), col("key").first(), rows=pl.len())
    groups = groups.filter(col("key") != other_key).sort(first, "count", "group", descending=[True, True, False])
    is_rare = rows["group"].is_in(groups.with_row_index("rank").filter(~fits)["group"].implode())
    rows = rows.drop("group")
    if not is_rare.any():
        return rows
    return rows.filter(~is_rare).vstack(rows.filter(is_rare).with_columns(key=other_key)).group_by("unit", "key").sum()
