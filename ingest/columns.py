"""The values that dimensions have, for hits or for groups of them."""

from collections.abc import Callable
from functools import partial
from urllib.parse import quote

import polars as pl

from ingest.dimensions import Base, Dimension
from ingest.distinct import Coded
from ingest.hits import Hits
from ingest.keys import OTHER
from ingest.rules import Counting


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
