"""Make the text of logs, which strangers write, safe to store in a line and to print."""

import re
from urllib.parse import quote

import polars as pl

from ingest.frames.coded import rewrite

# Control characters, line separators and the marks that reverse text.
_UNPRINTABLE = "\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069"
_UNPRINTABLE_OR_STRAY_BYTE = re.compile(f"[{_UNPRINTABLE}\udc80-\udcff]")


def printable(text: str) -> str:
    """Percent-encode the characters that can't be shown, as a URL would."""
    return _UNPRINTABLE_OR_STRAY_BYTE.sub(lambda found: quote(found[0], errors="surrogateescape"), text)


def all_printable(values: pl.Series) -> pl.Series:
    """Apply `printable` to a whole column."""
    return rewrite(values, f"[{_UNPRINTABLE}]", printable)
