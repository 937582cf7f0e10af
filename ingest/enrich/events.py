"""What the query of an event's request says."""

import polars as pl

from ingest.enrich import parameters
from ingest.enrich.rules import Counting
from ingest.frames.special_keys import NONE, SEVERAL

LONGEST = 200


def parameter_of(role: str, targets: pl.Series, counting: Counting) -> pl.Series:
    """`role` is a field of `Events`."""
    return _value(targets, getattr(counting.events, role) if counting.events else "")


def values_of(targets: pl.Series, counting: Counting) -> pl.Series:
    """Such as v1=intro, for each parameter that holds a value."""
    pairs = [
        f"{name}=" + _value(targets, name).fill_null(NONE)
        for name in (counting.events.values if counting.events else ())
    ]
    return pl.select(pl.concat_str(pairs, separator=SEVERAL)).to_series() if pairs else targets.clear(targets.len())


def _value(targets: pl.Series, name: str) -> pl.Series:
    return parameters.value_of(targets, [name]).str.head(LONGEST) if name else targets.clear(targets.len())
