"""The measures in a beacon's `ets`. Anyone can send one, so names and values are bounded."""

import polars as pl
from polars import col

from ingest.frames.coded import encode
from ingest.frames.special_keys import SEVERAL

MOST_IN_A_BEACON, LONGEST = 50, 3_600_000
STANDARD = ("dns", "connect", "TTFB", "domReady", "load", "FCP", "LCP", "INP", "CLS")  # those of Daybook's own script
_MEASURE = r"^(?P<name>[A-Za-z0-9_][A-Za-z0-9_.-]{0,63}):(?P<ms>[0-9]{1,7}(?:\.[0-9]{1,20})?)$"


def each_of(lists: pl.Series) -> tuple[pl.DataFrame, pl.Series, pl.Series]:
    """The distinct measures' `name` and `microseconds`, null if bad; and each measure's code and its list's row."""
    if lists.str.contains("%", literal=True).any():
        lists = lists.str.replace_many(["%3A", "%2C"], [":", ","], ascii_case_insensitive=True)
    texts = lists.str.split(",")
    if (texts.list.len() > MOST_IN_A_BEACON).any():  # the others count as one that is bad
        rest = (
            pl.when(texts.list.len() > MOST_IN_A_BEACON).then(pl.lit(["…"])).otherwise(pl.lit([], pl.List(pl.String)))
        )
        texts = pl.select(pl.concat_list(texts.list.head(MOST_IN_A_BEACON), rest)).to_series()
    rows = texts.to_frame("text").with_row_index().explode("text").filter(col("text") != "")
    keys, codes = encode(rows["text"])
    parts = keys.str.extract_groups(_MEASURE).struct.unnest().cast({"ms": pl.Float64})
    good = pl.when(col("ms") <= LONGEST)
    return (
        parts.select(good.then("name"), microseconds=good.then(col("ms") * 1000).round().cast(pl.Int64)),
        codes,
        rows["index"],
    )


def names_of(lists: pl.Series) -> pl.Series:
    distinct, codes, rows = each_of(lists)
    names = pl.DataFrame({"row": rows, "name": distinct["name"].gather(codes)}).drop_nulls().unique(maintain_order=True)
    joined = names.group_by("row").agg(col("name").str.join(SEVERAL))
    return lists.clear(lists.len()).scatter(joined["row"], joined["name"])
