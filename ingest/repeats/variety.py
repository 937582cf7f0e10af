"""Telling from a file's text whether it is varied, before it is loaded."""

from datetime import UTC, datetime

import polars as pl

from ingest import formats
from ingest.formats.base import ERROR
from ingest.formats.errors import event_rows
from ingest.repeats import evidence, keys


def is_varied(text: bytes, layout: formats.Layout) -> bool:
    """Tell whether no second server or site could have logged these lines by chance."""
    if text.count(b"\n") < evidence.PLAIN_REQUESTS:
        return False
    written = datetime.now(UTC).date()
    if layout.format.kind == ERROR:
        hits, columns = event_rows.parse(layout, b"", [text], 1, written).events, keys.EXACT_OF_EVENTS
    else:
        rows = layout.parse(formats.split_lines([text]).to_frame().with_columns(file=0, written=written))
        hits, columns = rows.filter(pl.col("reason").is_null()), keys.EXACT_OF_HITS
    if hits.is_empty():
        return False
    return evidence.is_plainly_varied(hits.select(second=keys.SECOND, client=columns["client"], path=columns["path"]))
