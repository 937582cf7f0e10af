"""Keeping a vhost-day's lists to a size that can be stored. What is cut is added up as OTHER, so totals stay exact."""

from collections.abc import Callable

import polars as pl
from polars import col

from ingest.dimensions import BEACON, EVENT, LISTINGS, MAX_KEYS
from ingest.keys import OTHER, SEPARATOR

MOST_MEASURES = 100  # names, in one list
MOST_USER_ROWS = 1_000_000  # of one list of events: a row for each user of each key
_PARTS = col("key").str.split(SEPARATOR)
_MEASURE = _PARTS.list.get(-2)
Cut = Callable[[pl.DataFrame], pl.DataFrame]


def bounded(name: str, rows: pl.DataFrame) -> pl.DataFrame:
    signal = LISTINGS[name].signal if name in LISTINGS else ""
    if signal == BEACON:
        return _each_long(_each_long(rows, MOST_MEASURES, _fewer_measures), MAX_KEYS, _fewer_histograms)
    if signal == EVENT:
        return _each_long(rows, MOST_USER_ROWS, _fewer_users)
    return _each_long(rows, MAX_KEYS, _top_rows)


def belonging_together(name: str, rows: pl.DataFrame) -> pl.Series:
    """Hashes that are equal for the rows that must be cut as one."""
    is_histogram = name in LISTINGS and LISTINGS[name].signal == BEACON
    return rows.select(_MEASURE if is_histogram else "key").to_series().hash()


def _each_long(rows: pl.DataFrame, most: int, cut: Cut) -> pl.DataFrame:
    if rows.height <= most:
        return rows
    is_long = pl.len().over("unit") > most
    return pl.concat([rows.filter(~is_long), *map(cut, rows.filter(is_long).partition_by("unit"))])


def _top_rows(rows: pl.DataFrame) -> pl.DataFrame:
    top = rows.filter(col("key") != OTHER).top_k(MAX_KEYS, by=["requests", "key"], reverse=[False, True])
    rest = rows.drop("unit", "key").sum() - top.drop("unit", "key").sum()
    return top.vstack(rest.with_columns(unit=rows["unit"][0], key=pl.lit(OTHER)).select(rows.columns).cast(rows.schema))


def _fewer_measures(rows: pl.DataFrame) -> pl.DataFrame:
    other = pl.concat_list(_PARTS.list.head(_PARTS.list.len() - 2), pl.lit(OTHER), _PARTS.list.last())
    return _folded(rows, _MEASURE, pl.int_range(pl.len()) < MOST_MEASURES, other.list.join(SEPARATOR))


def _fewer_histograms(rows: pl.DataFrame) -> pl.DataFrame:
    """Each is kept whole or not at all, so that its percentiles are right."""
    histogram = _PARTS.list.head(2).list.join(SEPARATOR)
    other = OTHER + SEPARATOR + _PARTS.list.tail(2).list.join(SEPARATOR)
    if rows["key"][0].count(SEPARATOR) < 2:  # by measure alone, and those are few
        return rows
    return _folded(rows, histogram, col("rows").cum_sum() <= MAX_KEYS, other)


def _fewer_users(rows: pl.DataFrame) -> pl.DataFrame:
    """First the rarest users lose their names, and then the rarest keys."""
    fits = pl.int_range(pl.len()) < MOST_USER_ROWS
    without_user = _PARTS.list.head(_PARTS.list.len() - 1).list.join(SEPARATOR) + SEPARATOR + OTHER
    rows = _folded(rows, col("key"), fits, without_user)
    nameless = col("key").str.ends_with(SEPARATOR + OTHER)
    others = pl.lit(SEPARATOR.join([OTHER] * (rows["key"][0].count(SEPARATOR) + 1)))
    rest = _folded(rows.filter(nameless), col("key"), pl.int_range(pl.len()) < MAX_KEYS, others)
    return rows.filter(~nameless).vstack(rest)


def _folded(rows: pl.DataFrame, group: pl.Expr, fits: pl.Expr, other_key: pl.Expr) -> pl.DataFrame:
    """The rows of the groups that don't fit, from the most counted down, take the other key."""
    rows = rows.with_columns(group=group)
    groups = rows.filter(col("key") != other_key).group_by("group").agg(col("count").sum(), rows=pl.len())
    rare = groups.sort("count", "group", descending=[True, False]).filter(~fits)["group"]
    if rare.is_empty():
        return rows.drop("group")
    key = pl.when(col("group").is_in(rare.implode())).then(other_key).otherwise("key")
    return rows.with_columns(key=key).drop("group").group_by("unit", "key").sum()
