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


def _statistics(buckets: pl.DataFrame) -> pl.DataFrame:
    mean = (col("microseconds").sum() / col("count").sum() / 1000).round(3)
    rows = buckets.sort("ms").group_by("key").agg(col("count").sum(), mean=mean, **scales.percentiles(PERCENTS))
    return rows.with_columns(col(STATISTICS[2:]).round(3))


def _vitals(buckets: pl.DataFrame) -> pl.DataFrame:
    """The limits are edges of buckets, so the shares are exact."""
    buckets = buckets.filter(col("key").is_in(list(scales.VITALS)))
    good, fair = (col("key").replace_strict({name: tops[n] for name, tops in scales.VITALS.items()}) for n in (0, 1))
    rating = (col("ms") > good).cast(pl.Int8) + (col("ms") > fair).cast(pl.Int8)
    shares = buckets.with_columns(rating=rating).group_by("key")
    percents = {name: 100 * col("count").filter(rating=n).sum() / col("count").sum() for n, name in enumerate(RATINGS)}
    rows = _statistics(buckets).join(shares.agg(**percents), on="key").with_columns(col(RATINGS).round(2))
    return rows.sort(col("key").cast(pl.Enum(list(scales.VITALS))))


def _distribution(buckets: pl.DataFrame) -> pl.DataFrame:
    ranges = scales.TIMINGS.coded(buckets["ms"])
    rows = buckets.with_columns(range=ranges.texts(), rank=ranges.codes).group_by("key", "rank", "range")
    found = rows.agg(col("count").sum()).sort("key", "rank")
    share = (100 * col("count") / col("count").sum().over("key")).round(2)
    return found.select((col("key") + SEPARATOR + col("range")).alias("key"), "count", share=share)


def _kind(name: str, title: str, listing: str = "", finish: Finish = _statistics, *, by_day: bool = False) -> Kind:
    stored = LISTINGS[listing or name]
    parts = (*["day"] * by_day, *(dimension.name for dimension in stored.by), "measure")

    def rows(material: Material) -> pl.DataFrame:
        found, pieces = material.source.rows(stored.name, by_day=by_day), col("key").str.split(SEPARATOR)
        if material.measure:
            found = found.filter(pieces.list.get(-2) == material.measure)
        key = pieces.list.head(len(stored.by) + 1).list.join(SEPARATOR)
        # The mean of a bucket is within 1% of all in it, and is exact if they are equal.
        buckets = found.with_columns(
            key=pl.format("{}{}{}", "day", pl.lit(SEPARATOR), key) if by_day else key,
            ms=col("microseconds") / col("count") / 1000,
        )
        done = finish(buckets).with_columns(cut=col("key").str.split(SEPARATOR).list.contains(OTHER))
        return done.sort("key") if by_day else done

    order = "" if by_day or finish is not _statistics else "count"
    return Kind(name, title, rows, parts, "", STATISTICS, order, "timed_page", listing=stored, by_day=by_day)


KINDS = [
    _kind("timings", _("Timings")),
    replace(_kind("web_vitals", _("Web Vitals"), "timings", _vitals), columns=("p75", *RATINGS, "count")),
    replace(
        _kind("timing_distribution", _("Distribution of timings"), "timings", _distribution),
        parts=("measure", "range"),
        columns=("count", "share"),
    ),
    _kind("timings_daily", _("Timings by day"), "timings", by_day=True),
    replace(_kind("timings_hourly", _("Timings by hour"), by_day=True), most_days=31),
    replace(_kind("timings_by_minute", _("Timings by minute"), by_day=True), most_days=2),
    _kind("timings_by_page", _("Timings by page")),
    _kind("timings_by_browser", _("Timings by browser")),
    _kind("timings_by_device", _("Timings by device")),
    _kind("timings_by_country", _("Timings by country")),
    _kind("timings_by_server", _("Timings by server")),
]
