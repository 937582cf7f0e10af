"""How a vhost-day's lists and id sets are packed into one Postgres value each, and unpacked.

A list is text: a line for each key, with the key and then MEASURES, separated by tabs. Keys hold no control
characters. A set of ids is 8 bytes for each, little-endian. A row for each key would take several times the
space, and twice the time to write and to merge.
"""

import io
import struct
from collections.abc import Iterable, Iterator
from itertools import accumulate

import polars as pl

from ingest.dimensions import MEASURES

LIST_SCHEMA = {"key": pl.String, **dict.fromkeys(MEASURES, pl.Int64)}


def pack_lists(rows: pl.DataFrame) -> Iterator[tuple[int, bytes]]:
    """Each unit with its packed list."""
    buffer = io.BytesIO()
    rows = rows.sort("unit")
    rows.select(*LIST_SCHEMA).write_csv(buffer, include_header=False, separator="\t", quote_style="never")
    text = buffer.getvalue()
    widths = pl.sum_horizontal(pl.col(*LIST_SCHEMA).cast(pl.String).str.len_bytes()) + len(LIST_SCHEMA)
    return _cut(text, rows.select("unit", size=widths.cast(pl.Int64)).group_by("unit", maintain_order=True).sum())


def unpack_lists(packed: Iterable[str]) -> pl.DataFrame:
    # The header also keeps Polars from taking a first key such as "x^" for compressed data.
    text = "".join(["\t".join(LIST_SCHEMA), "\n", *packed]).encode()
    rows = pl.read_csv(text, separator="\t", quote_char=None, schema=LIST_SCHEMA)
    return rows.with_columns(pl.col("key").fill_null(""))


def pack_ids(ids: pl.DataFrame) -> Iterator[tuple[int, bytes]]:
    ids = ids.sort("unit")
    packed = struct.pack(f"<{ids.height}Q", *ids["id"].to_list())
    return _cut(packed, ids.group_by("unit", maintain_order=True).agg(size=pl.len().cast(pl.Int64) * 8))


def unpack_ids(packed: Iterable[bytes | memoryview]) -> pl.Series:
    data = b"".join(packed)
    if not data:
        return pl.Series("id", dtype=pl.UInt64)
    kind = pl.Array(pl.UInt64, len(data) // 8)
    return pl.Series("id", [data]).bin.reinterpret(dtype=kind, endianness="little").explode(empty_as_null=False)


def _cut(data: bytes, sizes: pl.DataFrame) -> Iterator[tuple[int, bytes]]:
    for (unit, size), end in zip(sizes.iter_rows(), accumulate(sizes["size"]), strict=True):
        yield unit, data[end - size : end]
