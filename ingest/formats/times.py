"""Reading times, in all the spellings that servers log."""

from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import polars as pl
from polars import col

from ingest.formats.base import FACTS
from ingest.frames.coded import per_distinct
from ingest.zones import offsets

FIRST, LAST = datetime(1970, 1, 1, tzinfo=UTC), datetime(3000, 1, 1, tzinfo=UTC)
# Each without its offset. None can be taken for another, so day and month are never guessed.
SPELLINGS = (
    "%d/%b/%Y:%H:%M:%S",
    "%Y-%m-%dT%H:%M:%S%.f",
    "%Y-%m-%d %H:%M:%S%.f",
    "%d/%b/%Y:%H:%M:%S%.f",
    "%Y/%m/%d %H:%M:%S%.f",
)
# Jetty and Tomcat write months in the server's language: French, German, Spanish, Italian, Dutch, Portuguese, Nordic.
_MONTHS = {
    "Jan": "jan|ene|gen",
    "Feb": "f",
    "Mar": r"mar|mär|mr|maa|m\\xe4r",
    "Apr": "apr|avr|abr",
    "May": "ma[yijg]|mei",
    "Jun": "jun|juin|giu",
    "Jul": "jul|juil|lug",
    "Aug": "aug|ao|ago",
    "Sep": "se[pt]",
    "Oct": "o[cktu]t",
    "Nov": "nov",
    "Dec": "d",
}
_OFFSET = r" ?(?:Z|UTC|GMT|[+-](?:[01][0-9]|2[0-3]):?[0-5][0-9])$"
_LONGEST_OFFSET = len(" +01:00")
_NAIVE = pl.Datetime("us")


def read(texts: pl.Series, zone: pl.Expr, pattern: str = "") -> pl.DataFrame:
    """`time` and `utc_offset`. A text without an offset is the wall clock of its zone."""
    clocks = per_distinct(texts, lambda distinct: _clocks(distinct, pattern))
    time = (clocks["clock"] - clocks["shift"]).dt.replace_time_zone("UTC")
    if (local := clocks["clock"].is_not_null() & time.is_null()).any():
        zones = clocks.with_columns(zone=zone)["zone"]
        for name in zones.filter(local).unique():
            rows = (local & (zones == name)).arg_true()
            time = time.scatter(rows, _in_zone(clocks["clock"].gather(rows), name))
    return pl.select(time=pl.when(time.is_between(FIRST, LAST)).then(time), utc_offset=clocks["utc_offset"])


def _clocks(texts: pl.Series, pattern: str) -> pl.DataFrame:
    texts = texts.str.strip_chars("[]")
    parts = per_distinct(texts.str.tail(_LONGEST_OFFSET), _offsets)
    parts = parts.with_columns(clock=pl.lit(texts).str.head(-col("length")).fill_null(texts))
    clock, offset = _parsed(parts["clock"], (pattern,) if pattern else SPELLINGS), parts["offset"]
    minutes = offset
    if (odd := clock.is_null()).any():
        clock = clock.fill_null(_parsed(_in_english(parts["clock"].set(~odd, None)), SPELLINGS))
        epoch = _from_epoch(texts)
        clock, minutes = clock.fill_null(epoch), offset.set(epoch.is_not_null(), 0)
    return pl.select(clock=clock, utc_offset=offset, shift=pl.duration(minutes=pl.lit(minutes), time_unit="us"))


def _offsets(ends: pl.Series) -> pl.DataFrame:
    suffix = ends.str.extract(f"({_OFFSET})")
    hhmm = suffix.str.replace_all("[: ]", "").cast(pl.Int16, strict=False).fill_null(0).set(suffix.is_null(), None)
    minutes = hhmm.sign() * (hhmm.abs() // 100 * 60 + hhmm.abs() % 100)
    return pl.DataFrame({"length": suffix.str.len_chars().cast(pl.Int64), "offset": minutes})


def _parsed(texts: pl.Series, spellings: tuple[str, ...]) -> pl.Series:
    clock = pl.repeat(None, texts.len(), dtype=_NAIVE, eager=True)
    for spelling in spellings:
        if (left := texts.set(clock.is_not_null(), None)).null_count() < left.len():
            clock = clock.fill_null(left.str.to_datetime(spelling, time_unit="us", strict=False, cache=False))
    return clock


def _in_english(texts: pl.Series) -> pl.Series:
    texts = texts.set(~texts.str.contains(r"^[0-9]+/[^0-9]").fill_null(False), None)
    for month, starts in _MONTHS.items():
        texts = texts.str.replace(rf"(?i)/(?:{starts})[\w.\\]*/", f"/{month}/")
    return texts


def _from_epoch(texts: pl.Series) -> pl.Series:
    """Seconds, milli-, micro- or nanoseconds: from 1973 on, a number's size tells which.

    One with an exponent is a spreadsheet's rounding, and no time any more.
    """
    number = pl.lit(texts.set(texts.str.contains("[Ee]"), None)).cast(pl.Float64, strict=False)
    microseconds = pl.coalesce(
        pl.when(number.is_between(1e8 * scale, 1e11 * scale, closed="left")).then(number * (1e6 / scale))
        for scale in (1, 1e3, 1e6, 1e9)
    )
    return pl.select(microseconds.round().cast(pl.Int64).cast(_NAIVE)).to_series()


def _in_zone(clocks: pl.Series, zone: str) -> pl.Series:
    """In the hour that comes twice, lines belong to the second once the clock has stepped back among them."""
    frame = offsets.read_clocks(clocks.to_physical(), ZoneInfo(zone)).cast(FACTS["time"])
    twice = col("earlier") != col("later")
    stepped_back = (twice & twice.shift() & (col("earlier").diff() < -timedelta(minutes=5))).fill_null(False)
    second = stepped_back.cum_max().over(twice.rle_id())
    return frame.select(pl.when(second).then("later").otherwise("earlier")).to_series()
