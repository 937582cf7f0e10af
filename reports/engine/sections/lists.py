"""The sections that are lists: one for each of the registry's, and those that follow from them."""

from collections.abc import Callable
from dataclasses import replace

import polars as pl
from django.utils.translation import gettext
from django.utils.translation import gettext_noop as _
from polars import col

from ingest.counting.dimensions import EXCLUDED, LISTINGS, MEASURES, Dimension, Listing
from ingest.enrich import scales
from ingest.frames.special_keys import NONE, OTHER, SEPARATOR
from reports.engine.sections.kind import PLAIN, Kind, Material
from reports.engine.sections.times import totals_by
from reports.wording import labels

BREAKDOWN = "breakdown"
TREE_DEPTH = 5
_OF_PAGES = ("pages", "visits", "bytes")
_COLUMNS = {"visit": ("visits",), "page": _OF_PAGES, "page_with_query": _OF_PAGES, "referred": PLAIN}
Finish = Callable[[pl.DataFrame], pl.DataFrame]


def of_listing(listing: Listing, finish: Finish = lambda rows: rows) -> Kind:
    scale = listing.by[0].choices if len(listing.by) == 1 and listing.by[0].ordered else ()

    def rows(material: Material) -> pl.DataFrame:
        found = finish(material.source.rows(listing.name))
        return found.sort(col("key").cast(pl.Enum(scale))) if scale else found

    # Of requests that failed, say, none is a page.
    shown = [_COLUMNS.get(flag, ("requests", "bytes")) for flag in sorted(listing.flags)] or [PLAIN]
    return Kind(
        listing.name,
        listing.title,
        rows,
        tuple(dimension.name for dimension in listing.by if dimension.name),
        columns=min(shown, key=len),
        order="" if scale else "requests",
        needs=listing.needs,
        listing=listing,
    )


def breakdown(by: tuple[Dimension, ...]) -> Kind:
    """Hits without a value have a row too, but for dimensions that only some kinds of request have."""
    by = tuple(replace(each, blank=NONE, ordered=False) if each.blank is None else each for each in by)
    needs = next((each.needs for each in by if each.needs), "")
    where = "page" if any(each.base.of_visit for each in by) else ""
    kind = of_listing(Listing(BREAKDOWN, _("Breakdown"), by, where, needs=needs))
    if partial := [gettext(each.title).lower() for each in by if each.where or each.base.of_visit]:
        note = gettext("Requests without “%(dimension)s” are in no row, so the rows add up to less than the totals.")
        return replace(kind, note=note % {"dimension": partial[0]})
    return kind


def _with_country_names(rows: pl.DataFrame) -> pl.DataFrame:
    return rows.with_columns(name=pl.Series([labels.of_key(key, "country") for key in rows["key"]], dtype=pl.String))


def _with_coordinates(rows: pl.DataFrame) -> pl.DataFrame:
    """A city lies where most of its requests came from."""
    parts = col("key").str.splitn(SEPARATOR, 2).struct
    measures = [name for name in rows.columns if name != "key"]
    spots = rows.with_columns(key=parts[0], spot=parts[1]).sort(measures[0], "spot", descending=True)
    spot = pl.when(~col("key").str.starts_with("(")).then("spot").str.splitn(SEPARATOR, 4).struct
    cities = spots.group_by("key").agg(col(measures).sum(), col("spot").first())
    degrees = {name: spot[n].cast(pl.Float64, strict=False) for n, name in enumerate(["latitude", "longitude"], 2)}
    return cities.with_columns(**degrees).drop("spot")


def _directories(paths: pl.DataFrame) -> pl.DataFrame:
    """Each holds all that lies below it. So none outranks its parent, and any top of the list is a whole tree."""
    parts = col("key").str.splitn("?", 2).struct[0].str.splitn("/", TREE_DEPTH + 2).struct
    names = [pl.when(parts[n + 1].is_not_null()).then(parts[n]).alias(str(n)) for n in range(TREE_DEPTH + 1)]
    below = paths.filter(col("key").str.starts_with("/")).select(*names, pl.exclude("key"))
    levels = [paths.filter(key=OTHER).with_columns(depth=pl.lit(0))]
    for depth in range(TREE_DEPTH, -1, -1):
        own = [str(n) for n in range(depth + 1)]
        below = below.drop(str(depth + 1), strict=False).group_by(own).sum()
        key = pl.concat_str(own, separator="/") + "/"
        levels.append(below.select(key.alias("key"), pl.exclude(own), depth=pl.lit(depth)).drop_nulls("key"))
    return pl.concat(levels)


def _with_times(rows: pl.DataFrame) -> pl.DataFrame:
    total = col("microseconds") / 1000
    return rows.with_columns(mean_ms=(total / col("requests")).round(3), total_ms=total).drop("microseconds")


def _percentiles(histogram: pl.DataFrame) -> pl.DataFrame:
    buckets = histogram.select(ms=col("key").cast(pl.Float64), count="requests").sort("ms")
    return buckets.group_by(key=pl.lit("all")).agg(requests=col("count").sum(), **scales.percentiles((50, 95, 99)))


def _engagement(material: Material) -> pl.DataFrame:
    totals = totals_by(material.source, pl.lit("all")).filter(col("visits") > 0)
    return totals.with_columns(pages_per_visit=(col("pages") / col("visits")).round(2))


def _vhosts(material: Material) -> pl.DataFrame:
    key = col("vhost_id").replace_strict(material.vhosts, return_dtype=pl.String)
    return material.source.days.select(key.alias("key"), *MEASURES).group_by("key").sum()


KINDS = [
    *(of_listing(listing) for listing in LISTINGS.values() if listing.title),
    of_listing(LISTINGS["countries"], _with_country_names),
    of_listing(LISTINGS["cities"], _with_coordinates),
    replace(
        of_listing(LISTINGS["paths"], _directories), name="directories", title=_("Directories"), parts=("directory",)
    ),
    replace(
        of_listing(LISTINGS["slowest_paths"], _with_times),
        columns=("mean_ms", "total_ms", "requests", "bytes"),
        order="mean_ms",
    ),
    replace(
        of_listing(LISTINGS["response_histogram"], _percentiles),
        name="response_times",
        title=_("Response times"),
        heading=_("Requests"),
        columns=("p50", "p95", "p99", "requests"),
        order="",
        needs="response_ms",
    ),
    Kind(
        "engagement",
        _("Engagement"),
        _engagement,
        heading=_("Visits"),
        columns=("visits", "bounces", "bounce_rate", "pages_per_visit", "mean_visit_seconds"),
        order="",
        totals=True,
    ),
    Kind("vhosts", _("Sites"), _vhosts, ("vhost",), totals=True),
    Kind(
        EXCLUDED,
        _("Excluded by rules"),
        lambda material: material.stored.rows(EXCLUDED),
        heading=_("Rule"),
        columns=("requests", "bytes"),
        confidential=True,
    ),
]
