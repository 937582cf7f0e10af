"""The values that dimensions have, for hits or for groups of them."""

from collections.abc import Callable, Sequence
from functools import partial
from urllib.parse import quote

import polars as pl

from ingest.counting.dimensions import Base, Dimension
from ingest.counting.hits import Hits
from ingest.enrich.rules import Counting
from ingest.frames.coded import Coded, encode
from ingest.frames.group_sums import added_up
from ingest.frames.special_keys import OTHER, SEPARATOR, SEVERAL


class Columns:
    """Works out each dimension from its base, and each step on the way once."""

    def __init__(self, base_of: Callable[[Base], Coded], counting: Counting) -> None:
        self._base_of, self._counting = base_of, counting
        self._known: dict[Base | Dimension, Coded] = {}

    @classmethod
    def of(cls, hits: Hits, rows: pl.Series | None = None) -> "Columns":
        return cls(partial(base_column, hits, rows), hits.counting)

    def __getitem__(self, wanted: Base | Dimension) -> Coded:
        if wanted not in self._known:
            keys, codes = self._base_of(wanted).compact() if isinstance(wanted, Base) else self._derived(wanted)
            posing = keys == OTHER  # anyone can search for that
            self._known[wanted] = Coded(keys.set(posing, quote(OTHER)) if posing.any() else keys, codes)
        return self._known[wanted]

    def _derived(self, dimension: Dimension) -> Coded:
        if dimension.meaning is None:
            return self[dimension.of]
        rules = {"counting": self._counting} if dimension.by_rules else {}
        return self[dimension.of].meaning(partial(dimension.meaning, **rules))


def base_column(hits: Hits, rows: pl.Series | None, base: Base) -> Coded:
    """For some rows of the hits, or for all."""
    column: Coded = getattr(hits, base.name) if hasattr(Hits, base.name) else hits.plain(base.name)
    if base.of_visit:
        rows = hits.visit_number if rows is None else hits.visit_number.gather(rows)
    return column if rows is None else column.take(rows)


def keyed(groups: pl.DataFrame, by: Sequence[Dimension], coded: list[Coded]) -> pl.DataFrame:
    """The groups with their `key`, less those that lack a part of it."""
    for number in (number for number, dimension in enumerate(by) if dimension.several):
        keys = coded[number].texts().str.split(SEVERAL).to_frame("key").with_row_index().explode("key")
        coded = [encode(keys["key"]) if n == number else each.take(keys["index"]) for n, each in enumerate(coded)]
        groups, coded = added_up(groups[keys["index"]], coded)
    parts = [
        column.texts() if dimension.blank is None else column.texts().fill_null(dimension.blank)
        for dimension, column in zip(by, coded, strict=True)
    ]
    key = parts[0] if len(parts) == 1 else pl.concat_str(parts, separator=SEPARATOR)
    return groups.with_columns(key=key).drop_nulls("key").select("unit", "key", pl.exclude("unit", "key"))
