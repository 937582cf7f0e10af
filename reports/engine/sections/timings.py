"""Real-user timings, from histograms that are merged over the days and vhosts. No percentile is ever averaged."""

from collections.abc import Callable
from dataclasses import replace

import polars as pl
from django.utils.translation import gettext_noop as _
from polars import col

from ingest.counting.dimensions import LISTINGS
from ingest.enrich import scales
from ingest.frames.special_keys import OTHER, SEPARATOR
from reports.engine.sections.kind import Kind, Material

PERCENTS = (50, 75, 95, 99)
STATISTICS = ("count", "mean", *(f"p{n}" for n in PERCENTS))
RATINGS = ("good", "fair", "poor")
Finish = Callable[[pl.DataFrame], pl.DataFrame]


def _find_statistics(buckets: pl.DataFrame) -> pl.DataFrame:
    """Work out the count, mean and percentiles of each key from the buckets of its histogram."""
    mean = (col("microseconds").sum() / col("count").sum() / 1000).round(3)
    rows = buckets.sort("ms").group_by("key").agg(col("count").sum(), mean=mean, **scales.percentiles(PERCENTS))
    return rows.with_columns(col(STATISTICS[2:]).round(3))


def _rate_vitals(buckets: pl.DataFrame) -> pl.DataFrame:
    """Work out each Web Vital's statistics, and its shares of good, fair and poor values.

    The limits between the ratings are edges of buckets, so the shares are exact.
    """
    buckets = buckets.filter(col("key").is_in(list(scales.VITALS)))
    good_up_to = col("key").replace_strict({name: tops[0] for name, tops in scales.VITALS.items()})
    fair_up_to = col("key").replace_strict({name: tops[1] for name, tops in scales.VITALS.items()})
    # The number of limits that a bucket is over is its place in RATINGS.
    rating = (col("ms") > good_up_to).cast(pl.Int8) + (col("ms") > fair_up_to).cast(pl.Int8)
    percents = {}
    for number, name in enumerate(RATINGS):
        percents[name] = 100 * col("count").filter(rating=number).sum() / col("count").sum()
    shares = buckets.with_columns(rating=rating).group_by("key").agg(**percents)
    rows = _find_statistics(buckets).join(shares, on="key").with_columns(col(RATINGS).round(2))
    return rows.sort(col("key").cast(pl.Enum(list(scales.VITALS))))


def _sum_by_range(buckets: pl.DataFrame) -> pl.DataFrame:
    """Add up each measure's buckets into a few ranges of time, each with its share."""
    ranges = scales.TIMINGS.coded(buckets["ms"])
    rows = buckets.with_columns(range=ranges.texts(), rank=ranges.codes).group_by("key", "rank", "range")
    found = rows.agg(col("count").sum()).sort("key", "rank")
    share = (100 * col("count") / col("count").sum().over("key")).round(2)
    return found.select((col("key") + SEPARATOR + col("range")).alias("key"), "count", share=share)


def _make_kind(
    name: str, title: str, listing: str = "", finish: Finish = _find_statistics, *, by_day: bool = False
) -> Kind:
    """Declare a section whose rows `finish` makes from the histograms in the list of its own name, or in `listing`."""
    stored = LISTINGS[listing or name]
    parts = (*(dimension.name for dimension in stored.by), "measure")
    if by_day:
        parts = ("day", *parts)

    def rows(material: Material) -> pl.DataFrame:
        found = material.source.rows(stored.name, by_day=by_day)
        # A stored key holds the list's dimensions, then the measure, and last the bucket.
        pieces = col("key").str.split(SEPARATOR)
        if material.measure:
            found = found.filter(pieces.list.get(-2) == material.measure)
        key = pieces.list.head(len(stored.by) + 1).list.join(SEPARATOR)
        if by_day:
            key = pl.format("{}{}{}", "day", pl.lit(SEPARATOR), key)
        # The mean of a bucket is within 1% of all in it, and is exact if they are equal.
        buckets = found.with_columns(key=key, ms=col("microseconds") / col("count") / 1000)
        done = finish(buckets).with_columns(cut=col("key").str.split(SEPARATOR).list.contains(OTHER))
        if by_day:
            return done.sort("key")
        return done

    has_own_order = by_day or finish is not _find_statistics
    order = "" if has_own_order else "count"
    return Kind(
        name, title, rows, parts, columns=STATISTICS, order=order, needs="timed_page", listing=stored, by_day=by_day
    )


KINDS = [
    _make_kind("timings", _("Timings")),
    replace(_make_kind("web_vitals", _("Web Vitals"), "timings", _rate_vitals), columns=("p75", *RATINGS, "count")),
    replace(
        _make_kind("timing_distribution", _("Distribution of timings"), "timings", _sum_by_range),
        parts=("measure", "range"),
        columns=("count", "share"),
    ),
    _make_kind("timings_daily", _("Timings by day"), "timings", by_day=True),
    replace(_make_kind("timings_hourly", _("Timings by hour"), by_day=True), most_days=31),
    replace(_make_kind("timings_by_minute", _("Timings by minute"), by_day=True), most_days=2),
    _make_kind("timings_by_page", _("Timings by page")),
    _make_kind("timings_by_browser", _("Timings by browser")),
    _make_kind("timings_by_device", _("Timings by device")),
    _make_kind("timings_by_country", _("Timings by country")),
    _make_kind("timings_by_server", _("Timings by server")),
]
