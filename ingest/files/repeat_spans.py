"""Packing the lines of a log that are repeats, and looking lines up among them.

A line's place is its log's id and its number, as one integer. A packed log is the places at which its stretches of
repeats begin and end, in order. So a line is a repeat if an odd number of bounds lie at or before it.
"""

import struct
from collections.abc import Iterable

import polars as pl
from polars import col

from ingest.counting.packing import unpack_ids

PLACE = col("log").cast(pl.UInt64) * (1 << 32) + col("line")


def pack(lines: pl.DataFrame) -> dict[int, bytes]:
    """Pack each log that has repeats. `lines` has all its hits in order, with `log`, `line` and `repeat`."""
    # One syslog line may stand for several hits. It is a repeat only if the last of them is.
    lines = lines.select("log", "repeat", place=PLACE).filter(col("place").ne_missing(col("place").shift(-1)))
    stretch = pl.struct("log", "repeat").rle_id()
    stretches = lines.with_columns(stretch=stretch).filter("repeat").group_by("log", "stretch")
    bounds = stretches.agg(bound=pl.concat_list(col("place").min(), col("place").max() + 1)).explode("bound")
    packed = {}
    for log, places in bounds.group_by("log").agg(col("bound").sort()).iter_rows():
        packed[log] = struct.pack(f"<{len(places)}Q", *places)
    return packed


def is_within(packed_logs: Iterable[bytes | memoryview]) -> pl.Expr:
    """Tell whether a row's `log` and `line` are among the packed ones."""
    bounds = unpack_ids(packed_logs).sort()
    if bounds.is_empty():
        return pl.lit(False)
    return PLACE.map_batches(
        lambda places: bounds.search_sorted(places, side="right") % 2 == 1, pl.Boolean, is_elementwise=True
    )
