"""Recognising the hits whose lines are cut short or glued to another, and are whole in another log."""

import polars as pl
from polars import col


def mend(hits: pl.DataFrame) -> pl.DataFrame:
    """Give each such hit the keys of the whole one. It stays marked as a `fragment`, so the whole one counts."""
    mended = pl.concat([_find_whole_ends(hits), _find_whole_beginnings(hits)]).unique("row", keep="first")
    others = hits.with_columns(fragment=False)
    if mended.is_empty():
        return others
    return others.update(mended.with_columns(fragment=True), on="row")


def _find_whole_ends(hits: pl.DataFrame) -> pl.DataFrame:
    """A line that lost its end, or had another glued to it, still has its rough key."""
    fragments = hits.filter("fragment").select("row", "log", "rough", "exact")
    alike = hits.join(fragments, on="rough", how="semi")
    in_several_logs = alike.filter(col("log").n_unique().over("exact") > 1)
    lonely = fragments.join(in_several_logs, on="exact", how="anti")

    # Best is a hit that is whole, and that the fragment's own log lacks.
    wholes = alike.unique(["log", "exact"]).with_columns(is_shared=pl.len().over("exact") > 1)
    wholes = wholes.sort("fragment", "is_shared", "row").group_by("rough", maintain_order=True).head(3)
    found = lonely.join(wholes, on="rough", suffix="_whole", maintain_order="right")
    # Of two fragments of one line, only one may take the other's key.
    found = found.filter(col("log") != col("log_whole"), ~col("fragment") | (col("row_whole") < col("row")))
    return found.select("row", "rough", exact="exact_whole")


def _find_whole_beginnings(hits: pl.DataFrame) -> pl.DataFrame:
    """A copy that begins inside a line, as `tail -c` makes, has only the end of its first client's address."""
    is_first = col("log").ne_missing(col("log").shift())
    # Only the second hit shows that it is a copy at all: 2.0.2.1 is an address too.
    firsts = hits.select("row", "log", "second", "path", "client", then=col("exact").shift(-1), is_first=is_first)
    wholes = firsts.with_columns(hits.select("rough", "exact"))
    firsts = firsts.filter("is_first")
    wholes = wholes.filter(~col("is_first"), col("then").is_in(firsts["then"].implode()))
    found = firsts.join(wholes, on=["second", "path", "then"], suffix="_whole")
    client, whole_client = col("client").cast(pl.String), col("client_whole").cast(pl.String)
    found = found.filter(col("log") != col("log_whole"), client != whole_client, whole_client.str.ends_with(client))
    return found.select("row", "rough", "exact")
