"""Events as `ingest.overlaps` needs them, to find those that two logs share because files were joined."""

import polars as pl
from polars import col

from ingest import detail
from ingest.errorlogs import storing
from ingest.models import Log

# With the time, enough of an event to find it elsewhere, and nothing that a later line would add.
MARK = col("text").str.head(120).str.split("\n").list.first()


def comparable(log: Log) -> pl.DataFrame:
    """The columns of `alignment.comparable`."""
    text = col("text")
    events = storing.of_log(log).select(
        "line",
        "time",
        beginning=pl.struct("time", MARK).hash(),
        ending=text.str.tail(60).hash(),
        facts=text.hash(),
        length=text.str.len_bytes(),
    )
    cut = log.segments.filter(unterminated=True).exists()
    return events.sort("line").with_columns(cut=(col("line") == col("line").max()) & cut).collect(engine="streaming")


def repeated_lines(log: Log, state: detail.LogState) -> int:
    events = storing.of_log(log).select("log", "line", "lines").collect()
    return int(events["lines"].sum()) - int(detail.without_repeats(events, [state])["lines"].sum())
