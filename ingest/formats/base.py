"""What every log format turns lines into."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import polars as pl

# The facts of one request, as logged. A format leaves out those that it lacks.
FACTS: dict[str, Any] = {
    "time": pl.Datetime("us", "UTC"),
    "utc_offset": pl.Int16,  # minutes
    "vhost": pl.String,
    "address": pl.String,
    "forwarded_for": pl.String,
    "user": pl.String,
    "method": pl.String,
    "target": pl.String,
    "protocol": pl.String,
    "status": pl.UInt16,
    "bytes": pl.Int64,
    "referrer": pl.String,
    "agent": pl.String,
}


@dataclass(frozen=True)
class Format:
    name: str
    signature: str  # a pattern that this format's lines match
    parse: Callable[[pl.Series], pl.DataFrame]  # a row per line: facts, or the `reason` why there are none
    names_vhosts: bool = False
