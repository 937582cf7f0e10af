"""Cutting many hits into slices of time, as comparing them takes several times the memory that holding them does.

The copies of a request are all of one second, so they stay together.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise

import polars as pl
from polars import col

HITS_IN_A_SLICE = 1_000_000
# A hit is judged by its neighbours. Without a margin, the stub that a cut leaves of a log would pass for the log.
HITS_IN_A_MARGIN = 50_000


@dataclass
class Slice:
    hits: pl.DataFrame  # in their own order, with a margin on either side
    is_own: pl.Expr  # whether a hit is the slice's own to judge, and not of a margin


def cut_by_time(hits: pl.DataFrame) -> Iterator[Slice]:
    """Yield slices of about equal size. Each hit is the own of exactly one."""
    count = hits.height // HITS_IN_A_SLICE
    if count < 2:
        yield Slice(hits, pl.lit(True))
        return

    seconds = hits["second"].sort()
    cuts = [number * hits.height // count for number in range(count + 1)]
    for start, end in pairwise(cuts):
        is_own = col("second") >= seconds[start]
        if end < hits.height:
            is_own &= col("second") < seconds[end]
        first = seconds[max(start - HITS_IN_A_MARGIN, 0)]
        last = seconds[min(end + HITS_IN_A_MARGIN, hits.height - 1)]
        yield Slice(hits.filter(col("second").is_between(first, last)), is_own)
