"""The one summariser: from the hits of many vhost-days to their totals, ids and lists. No Django here."""

from collections.abc import Sequence
from dataclasses import dataclass

import polars as pl
from polars import col

from ingest import dimensions
from ingest.annotate import CALLER, Annotated, annotate
from ingest.dimensions import DIMENSIONS, MEASURES, OTHER, Dimension
from ingest.enrich.clients import stable_ids
from ingest.rules import Rules


@dataclass
class Summaries:
    """Each frame has a `unit` column, which numbers the vhost-day."""

    totals: pl.DataFrame  # MEASURES
    visitor_ids: pl.DataFrame  # id
    host_ids: pl.DataFrame  # id
    lists: dict[str, pl.DataFrame]  # key and MEASURES


def summarise(hits: pl.DataFrame, rules: Sequence[Rules], id_key: bytes) -> Summaries:
    annotated = annotate(hits, rules)
    frame = annotated.hits.lazy()
    totals, visitors, *groups = pl.collect_all(
        [
            frame.group_by("unit").agg(**MEASURES),
            frame.filter("visit").select(CALLER).unique(),
            *(_grouped(frame, dimension) for dimension in DIMENSIONS.values()),
        ]
    )
    grouped = dict(zip(DIMENSIONS, groups, strict=True))
    host_ids = stable_ids(annotated.keys["client"], id_key, b"host")
    agent_ids = stable_ids(annotated.keys["agent"], id_key, b"agent")
    return Summaries(
        totals,
        visitors.select("unit", id=host_ids.gather(visitors["client"]) ^ agent_ids.gather(visitors["agent"])),
        grouped["hosts"].select("unit", id=host_ids.gather(grouped["hosts"]["key"])),
        {name: _bounded(_keyed(rows, DIMENSIONS[name], annotated)) for name, rows in grouped.items()},
    )


def _grouped(hits: pl.LazyFrame, dimension: Dimension) -> pl.LazyFrame:
    if dimension.where is not None:
        hits = hits.filter(dimension.where)
    if dimension.blank is None:
        hits = hits.drop_nulls(dimension.column)
    return hits.group_by("unit", key=dimension.column).agg(**MEASURES)


def _keyed(rows: pl.DataFrame, dimension: Dimension, annotated: Annotated) -> pl.DataFrame:
    if dimension.column in annotated.keys:
        keys = annotated.keys[dimension.column].gather(rows["key"])
    else:
        keys = rows["key"].cast(pl.String).str.zfill(dimension.digits)
    return rows.with_columns(key=keys if dimension.blank is None else keys.fill_null(dimension.blank))


def _bounded(rows: pl.DataFrame) -> pl.DataFrame:
    limit = dimensions.MAX_KEYS
    if rows.height <= limit or not (rows["unit"].unique_counts() > limit).any():
        return rows
    rows = rows.sort("requests", "key", descending=[True, False])
    key = pl.when(pl.int_range(pl.len()).over("unit") < limit).then("key").otherwise(pl.lit(OTHER))
    return rows.group_by("unit", key=key).agg(col(*MEASURES).sum())
