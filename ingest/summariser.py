"""The one summariser: from the hits of many vhost-days to their totals, ids and lists. No Django here."""

from collections.abc import Sequence
from dataclasses import dataclass

import polars as pl
from polars import col

from ingest import exclusions
from ingest.annotate import CALLER, Annotated, annotate
from ingest.dimensions import DIMENSIONS, EXCLUDED, MAX_KEYS, MEASURES, OTHER, Dimension
from ingest.enrich.clients import before_proxies, stable_ids
from ingest.rules import Counting, Rules


@dataclass
class Summaries:
    """Each frame has a `unit` column, which numbers the vhost-day."""

    totals: pl.DataFrame  # MEASURES
    visitor_ids: pl.DataFrame  # id
    host_ids: pl.DataFrame  # id
    lists: dict[str, pl.DataFrame]  # key and MEASURES

    @classmethod
    def joined(cls, parts: list["Summaries"]) -> "Summaries":
        return cls(
            pl.concat(part.totals for part in parts),
            pl.concat(part.visitor_ids for part in parts),
            pl.concat(part.host_ids for part in parts),
            {name: pl.concat(part.lists[name] for part in parts) for name in parts[0].lists},
        )


def summarise(hits: pl.DataFrame, rules: Sequence[Rules], id_key: bytes, *, bound: bool = True) -> Summaries:
    """`hits` is as for `annotate`, and `rules` has an entry for each unit."""
    ways = list(dict.fromkeys(each.counting for each in rules))
    groups = [(ways[0], hits)]
    if len(ways) > 1 and hits.height:
        numbers = {way: number for number, way in enumerate(ways)}
        hits = hits.with_columns(way=pl.Series([numbers[each.counting] for each in rules]).gather(hits["unit"]))
        groups = [(ways[group["way"][0]], group) for group in hits.partition_by("way")]
    made = Summaries.joined([_summarise_alike(group, way, rules, id_key) for way, group in groups])
    if bound:
        made.lists = {name: bounded(rows) for name, rows in made.lists.items()}
    return made


def _summarise_alike(hits: pl.DataFrame, counting: Counting, rules: Sequence[Rules], id_key: bytes) -> Summaries:
    hits = hits.with_columns(address=before_proxies(hits, counting.patterns("trust proxy")))
    hits, excluded = exclusions.split(hits, counting)
    annotated = annotate(hits, counting, rules)
    dimensions = [dimension for dimension in DIMENSIONS.values() if dimension.column]
    frame = annotated.hits.lazy()
    totals, visitors, *groups = pl.collect_all(
        [
            frame.group_by("unit").agg(**MEASURES),
            frame.filter("visit").select(CALLER).unique(),
            *(_grouped(frame, dimension) for dimension in dimensions),
        ]
    )
    grouped = {dimension.name: rows for dimension, rows in zip(dimensions, groups, strict=True)}
    host_ids = stable_ids(annotated.keys["client"], id_key, b"host")
    agent_ids = stable_ids(annotated.keys["agent"], id_key, b"agent")
    return Summaries(
        totals,
        visitors.select("unit", id=host_ids.gather(visitors["client"]) ^ agent_ids.gather(visitors["agent"])),
        grouped["hosts"].select("unit", id=host_ids.gather(grouped["hosts"]["key"])),
        {name: _keyed(rows, DIMENSIONS[name], annotated) for name, rows in grouped.items()}
        | {EXCLUDED: excluded.with_columns(pl.lit(0).alias(name) for name in MEASURES if name not in excluded)},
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


def bounded(rows: pl.DataFrame) -> pl.DataFrame:
    """Each unit's top rows, and the rest added up as OTHER."""
    if rows.height <= MAX_KEYS:
        return rows
    long = rows["unit"].value_counts().filter(col("count") > MAX_KEYS)["unit"].to_list()
    parts = [rows.filter(~col("unit").is_in(long))]
    for unit in long:
        all_rows = rows.filter(unit=unit)
        top = all_rows.filter(col("key") != OTHER).top_k(MAX_KEYS, by=["requests", "key"], reverse=[False, True])
        rest = all_rows.select(*MEASURES).sum() - top.select(*MEASURES).sum()
        parts += [top, rest.with_columns(unit=unit, key=pl.lit(OTHER)).select(rows.columns).cast(rows.schema)]
    return pl.concat(parts)
