"""The log formats that Daybook reads, and how it tells them apart. Nothing here imports Django."""

import io
import re
from collections import Counter
from itertools import islice

import polars as pl
from polars import col

from ingest.formats import ncsa
from ingest.formats.base import FACTS
from ingest.formats.base import Format as Format

FORMATS = {format.name: format for format in ncsa.FORMATS}
MAX_LINE_BYTES = 1 << 20
DETECT_LINES, DETECT_VOTES, DETECT_BYTES = 10_000, 9, 40_000
VERSION = 1  # raise it with each new format, so that files skipped as unknown get another look


def detect(block: bytes) -> Format | None:
    """The format of most of the first lines that have any."""
    lines = (line[:DETECT_BYTES].decode(errors="replace").rstrip() for line in islice(io.BytesIO(block), DETECT_LINES))
    found = (next((f for f in FORMATS.values() if re.search(f.signature, line)), None) for line in lines)
    votes = Counter(islice(filter(None, found), DETECT_VOTES))
    return max(votes, key=votes.__getitem__, default=None)


def split_lines(blocks: list[bytes]) -> pl.Series:
    """The lines without their endings. A byte that isn't UTF-8 is written as a web server would: \\xe9."""
    parts = [b"\n"]  # Polars takes text that starts like "x^" for compressed data, so lead with a blank line
    for block in blocks:
        if not block.isascii():
            block = block.decode(errors="backslashreplace").replace("\ufeff", "").encode()
        parts += [block, b"" if block.endswith(b"\n") else b"\n"]
    return pl.read_lines(b"".join(parts))["line"].slice(1)


def parse(format: Format, lines: pl.Series) -> pl.DataFrame:
    """A row for each line: its facts, or the `reason` why it has none."""
    too_long = lines.str.len_bytes() > MAX_LINE_BYTES
    rows = format.parse(lines.clone().set(too_long, "") if too_long.any() else lines)
    if rows.height != lines.len():
        raise AssertionError(f"{format.name} made {rows.height} rows of {lines.len()} lines")
    return rows.select(
        *(col(name).cast(kind) if name in rows else pl.lit(None, kind).alias(name) for name, kind in FACTS.items()),
        reason=pl.when(too_long).then(pl.lit(f"it is longer than {MAX_LINE_BYTES:,} bytes")).otherwise("reason"),
    )
