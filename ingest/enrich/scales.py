"""Numbers as keys: ranges that people read, and a fine histogram for percentiles."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache
from itertools import chain, pairwise

import polars as pl

from ingest.frames.coded import Coded, encode


@dataclass(frozen=True)
class Scale:
    steps: dict[str, float]  # each key, with the greatest number that has it

    def coded(self, numbers: pl.Series) -> Coded:
        if numbers.null_count() == numbers.len():
            return encode(numbers.cast(pl.String))
        tops = pl.Series(list(self.steps.values())[:-1]).cast(numbers.dtype)
        return Coded(pl.Series(list(self.steps)), tops.search_sorted(numbers, side="left")).only(numbers.is_not_null())


def _decades(names: list[str], first: int, last: str) -> dict[str, float]:
    return {**{name: first * 10**n for n, name in enumerate(names)}, last: math.inf}


_SIZES = ["1-10 B", "10-100 B", "100 B-1 kB", "1-10 kB", "10-100 kB", "100 kB-1 MB", "1-10 MB", "10-100 MB"]
SIZES = Scale({"0 B": 0, **_decades([*_SIZES, "100 MB-1 GB"], 10, "over 1 GB")})
RESPONSE_TIMES = Scale(
    {"0-10 ms": 10, "10-20 ms": 20, "20-50 ms": 50, "50-100 ms": 100, "100-200 ms": 200, "200-500 ms": 500}
    | {"0.5-1 s": 1000, "1-2 s": 2000, "2-5 s": 5000, "5-10 s": 10_000, "10-60 s": 60_000, "over 60 s": math.inf}
)
VISIT_LENGTHS = Scale(
    {"0 s": 0, "1-10 s": 10, "10-30 s": 30, "30-60 s": 60, "1-3 min": 180, "3-10 min": 600, "10-30 min": 1800}
    | {"30-60 min": 3600, "over 60 min": math.inf}
)
VISIT_DEPTHS = Scale({"1": 1, "2": 2, "3": 3, "4": 4, "5": 5, "6-10": 10, "11-20": 20, "over 20": math.inf})

# The most that is good, and that is fair, as Google defines them. CLS is in thousandths.
VITALS = {"LCP": (2500, 4000), "INP": (200, 500), "CLS": (100, 250), "FCP": (1800, 3000), "TTFB": (800, 1800)}
_TOPS = sorted({50, 1000, 6000, 10_000, *chain(*VITALS.values())})
TIMINGS = Scale({f"{low}-{high}": high for low, high in pairwise([0, *_TOPS])} | {f"over {_TOPS[-1]}": math.inf})

_GROWTH = 1.009  # from one bucket to the next, so that all that a bucket holds are within 1% of each other
_LEAST, _MOST = 1e-7, 1e12


def histogram(numbers: pl.Series) -> Coded:
    """Each number's bucket, whose key is its middle. Stored summaries hold these keys."""
    return _buckets().coded(numbers)


def percentiles(percents: Iterable[int]) -> dict[str, pl.Expr]:
    """By nearest rank, from the `ms` and `count` of buckets that are in order."""
    reached = pl.col("count").cum_sum() * 100
    return {f"p{n}": pl.col("ms").filter(reached >= pl.col("count").sum() * n).first() for n in percents}


@cache
def _buckets() -> Scale:
    """None lies across a limit that reports count up to."""
    tops = sorted(set(_TOPS) | {_LEAST * _GROWTH**n for n in range(math.ceil(math.log(_MOST / _LEAST, _GROWTH)) + 1)})
    return Scale({"0": _LEAST} | {f"{math.sqrt(low * high):.5g}": high for low, high in pairwise(tops)})
