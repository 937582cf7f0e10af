"""Tell a vhost's links to itself from those of other sites."""

from collections.abc import Sequence

import polars as pl
from polars import col

from ingest.enrich import referrers, wildcards
from ingest.enrich.rules import Unit
from ingest.frames.coded import Coded, look_up


def flag_own_referrers(sites: Coded, unit_numbers: pl.Series, units: Sequence[Unit]) -> pl.Series:
    """Flag the hits whose referring site is one of their own vhost's names, with or without www."""
    own_names = [list(unit.rules.own_names) for unit in units]
    names = pl.DataFrame({"name": own_names}, schema={"name": pl.List(pl.String)})
    names = names.with_row_index("unit").explode("name", empty_as_null=False)

    # List each pair of a unit and a site that is its own.
    site_names = referrers.strip_www(sites.keys).to_frame("name").with_row_index("site")
    own = names.with_columns(referrers.strip_www(names["name"])).join(site_names, on="name").select("unit", "site")
    for unit, wildcard in names.filter(col("name").str.contains("*", literal=True)).iter_rows():
        fitting = site_names.filter(wildcards.match_any(sites.keys, [wildcard]))
        own = own.vstack(fitting.select(pl.lit(unit, pl.UInt32).alias("unit"), "site"))

    # With one number for each pair, a single look-up tests all the hits.
    site_count = sites.keys.len()
    pairs_of_hits = unit_numbers.cast(pl.Int64) * site_count + sites.codes
    own_pairs = own["unit"].cast(pl.Int64) * site_count + own["site"]
    return look_up(pairs_of_hits, dict.fromkeys(own_pairs, 1)).is_not_null()
