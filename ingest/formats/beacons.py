"""Jiffy's timing beacons, in a log of their own or as requests in any access log.

client [time] "?uid=PAGE_LOAD&st=START&pn=PAGE&ets=NAME:MS,…" [status "referrer" "agent" ["host"]]
"""

import polars as pl
from polars import col

from ingest.formats.base import Format, by_pattern, overlay, split
from ingest.formats.ncsa import ESCAPED, STAMP
from ingest.frames.special_keys import NONE

MOST_PARAMETERS = 20
_FACTS = {"page_load": "uid=", "timed_page": "pn=", "measures": "ets="}
_PATTERN = (
    rf'^(?P<address>[^ ]+) \[(?P<time>[^\]]*)\] "(?P<target>(?:\?{ESCAPED})?)"(?: (?P<status>[0-9]{{3}}|-))?'
    rf'(?: "(?P<referrer>{ESCAPED})" "(?P<agent>{ESCAPED})"(?: "(?P<vhost>[^"]*)")?)? *$'
)


def set_apart(facts: pl.DataFrame) -> pl.DataFrame:
    """A beacon's query becomes facts of its own. Its target is then just its path, which repeats."""
    if "target" not in facts or (rows := facts["target"].str.contains("ets=", literal=True).arg_true()).is_empty():
        return facts
    parts = split(facts["target"].gather(rows), "?", "target", "query")
    count = 1 + min(MOST_PARAMETERS, parts.select(col("query").str.count_matches("&", literal=True).max()).item() or 0)
    pairs = parts["query"].str.splitn("&", count + 1).struct.unnest()[:, :count]
    found = pairs.select(
        pl.coalesce(pl.when(pl.all().str.starts_with(name)).then(pl.all().str.strip_prefix(name))).alias(fact)
        for fact, name in _FACTS.items()
    )
    is_beacon = found.select(_is_beacon(parts["target"] == "")).to_series()
    found = found.with_columns(col("timed_page").replace("", None).fill_null(NONE), parts["target"].replace("", None))
    if is_beacon.sum() == facts.height:
        return facts.with_columns(found)
    return facts.with_columns(overlay(facts.select("target"), rows.filter(is_beacon), found.filter(is_beacon)))


def _is_beacon(in_own_log: pl.Series) -> pl.Expr:
    """An ordinary page may have parameters of these names too."""
    telling = col("measures").str.contains(":|%3[Aa]") | col("timed_page").is_not_null()
    return col("measures").is_not_null() & ((col("page_load").is_not_null() & telling) | in_own_log)


def _cut_at_quotes(lines: pl.DataFrame) -> pl.DataFrame:
    """Of the lines that end with the query."""
    parts = split(lines["line"], '"', "head", "target", "rest")
    parts = parts.hstack(split(parts["head"], " [", "address", "time"))
    fits = (col("rest") == "") & col("target").str.starts_with("?") & ~col("target").str.ends_with("\\")
    fits &= col("time").str.ends_with("] ") & col("address").str.contains("^[^ ]+$")
    return parts.select("address", "target", time=pl.when(fits).then(col("time").str.strip_suffix("] ")))


FORMATS = [Format("jiffy", rf'^[^ ]+ {STAMP} "\?[^"]*ets=', (_cut_at_quotes, by_pattern(_PATTERN)), escapes=True)]
