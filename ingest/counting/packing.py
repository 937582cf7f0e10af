"""How a vhost-day's lists and id sets are packed into one Postgres value each, and unpacked.

A list is text: a line for each key, with the key and then its measures, separated by tabs. Keys hold no control
characters, but for the one between their parts. A set of ids is 8 bytes for each, little-endian. A row for each
key would take several times the space, and twice the time to write and to merge.
"""

import io
import struct
from collections.abc import Iterable, Iterator

import polars as pl

from ingest.counting.dimensions import LISTINGS, MEASURES
from ingest.frames.group_sums import type_of_sum

_MARK = "\x1e"  # where the text of many lists is cut into single ones


def measures_of(name: str) -> tuple[str, ...]:
    return LISTINGS[name].measures if name in LISTINGS else MEASURES


def pack_lists(name: str, rows: pl.DataFrame) -> Iterator[tuple[int, bytes]]:
    """Each unit with its packed list."""
    rows, buffer = rows.sort("unit"), io.BytesIO()
    opens_a_list = pl.col("unit").ne_missing(pl.col("unit").shift())
    firsts = rows.select("unit", "key").with_row_index().filter(opens_a_list)
    marked = rows["key"].clone().scatter(firsts["index"], _MARK + firsts["key"])
    rows.select(marked, *measures_of(name)).write_csv(buffer, include_header=False, separator="\t", quote_style="never")
    return zip(firsts["unit"].to_list(), buffer.getvalue().split(_MARK.encode())[1:], strict=True)


def unpack_lists(name: str, packed: Iterable[str], measures: Iterable[str]) -> pl.DataFrame:
    schema = {"key": pl.String, **{measure: type_of_sum(measure) for measure in measures_of(name)}}
    # The header also keeps Polars from taking a first key such as "x^" for compressed data.
    text = "".join(["\t".join(schema), "\n", *packed]).encode()
    rows = pl.scan_csv(text, separator="\t", quote_char=None, schema=schema)
    return rows.select(pl.col("key").fill_null(""), *measures).collect()


def pack_ids(ids: pl.DataFrame) -> Iterator[tuple[int, bytes]]:
    for unit, values in ids.group_by("unit").agg("id").iter_rows():
        yield unit, struct.pack(f"<{len(values)}Q", *values)


def unpack_ids(packed: Iterable[bytes | memoryview]) -> pl.Series:
    data = b"".join(packed)
    if not data:
        return pl.Series("id", dtype=pl.UInt64)
    kind = pl.Array(pl.UInt64, len(data) // 8)
    return pl.Series("id", [data]).bin.reinterpret(dtype=kind, endianness="little").explode(empty_as_null=False)
