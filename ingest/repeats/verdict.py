"""Picking the hits that count. A request counts as often as the log that has it most.

The result follows from the logs alone, whatever the order in which they arrived.
"""

import polars as pl
from polars import col

# The hits that say more of where they are from come first, as they are the ones to count.
_NAMED: list[list[str]] = [["site", "server"], ["site"], ["server"], []]


def find_repeats(copies: pl.DataFrame, hits: pl.DataFrame, logs: pl.DataFrame) -> pl.Series:
    """Return the rows of `hits` that count in another log. `copies` comes from `evidence.keep_copies`."""
    linked = _number_requests(copies)
    linked = linked.hstack(hits.select("log", "site", "server", "fragment")[linked["row"]])
    linked = linked.join(logs.select("log", "preference"), on="log").sort("fragment", "row")

    counted: list[tuple[list[str], pl.DataFrame]] = []
    for names in _NAMED:
        has_just_these = [col(name).is_not_null() == (name in names) for name in ("site", "server")]
        counted.append((names, _pick_counting(linked.filter(has_just_these), names, counted)))
    counting = pl.concat(rows for _, rows in counted)
    return linked.join(counting, on="row", how="anti")["row"]


def _number_requests(copies: pl.DataFrame) -> pl.DataFrame:
    """Give each `row` its `request`, which is the same for all rows that links join, through however many logs."""
    rows = copies.select("row", "link", request="link")
    if not rows["row"].is_duplicated().any():
        return rows.drop("link")
    while True:
        spread = rows.with_columns(col("request").min().over("row")).with_columns(col("request").min().over("link"))
        if spread["request"].equals(rows["request"]):
            return rows.drop("link").unique("row")
        rows = spread


def _pick_counting(hits: pl.DataFrame, names: list[str], counted: list[tuple[list[str], pl.DataFrame]]) -> pl.DataFrame:
    """Pick among hits that all have just these names. Better named ones are `counted` already."""
    if hits.is_empty():
        return hits
    same = ["request", *names]
    numbered = hits.with_columns(occurrence=col("row").cum_count().over(*same, "log").cast(pl.Int64))
    for their_names, theirs in counted:
        on = ["request", *(name for name in names if name in their_names)]
        numbered = numbered.join(theirs.group_by(on).len("taken"), on=on, how="left")
        numbered = numbered.with_columns(col("occurrence") - col("taken").fill_null(0)).drop("taken")
    due = numbered.filter(col("occurrence") > 0).sort("fragment", "preference")
    return due.unique([*same, "occurrence"], keep="first").drop("occurrence")
