"""Which hits a report's filters keep. Bots and visits are decided first, as if there were no filter."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from operator import and_

import polars as pl

from ingest.counting.dimension_values import Columns
from ingest.counting.dimensions import FLAGS, PAGE_FLAGS, Base, Dimension
from ingest.counting.hits import Hits


@dataclass(frozen=True)
class Condition:
    dimension: Dimension
    pattern: str  # a regular expression for its keys
    negated: bool = False

    @property
    def bases(self) -> list[Base]:
        return [self.dimension.base, *([FLAGS[self.dimension.where]] if self.dimension.where else [])]

    @property
    def decided(self) -> bool:
        return any(base.decided for base in self.bases)

    @property
    def only_pages(self) -> bool:
        return not self.negated and any(base.of_visit or base.name in PAGE_FLAGS for base in self.bases)

    def holds(self, hits: Hits, columns: Columns) -> pl.Series:
        def fits(keys: pl.Series) -> pl.Series:
            return keys.str.contains("(?m)" * self.dimension.several + self.pattern)  # each key is a line

        dimension = self.dimension
        blank_fits = dimension.blank is not None and fits(pl.Series([dimension.blank])).item()
        found = columns[dimension].test(fits, null=blank_fits)
        if flag := "page" if dimension.base.of_visit else dimension.where:
            found &= getattr(hits, flag)
        return ~found if self.negated else found


def matching(
    hits: Hits, conditions: Sequence[Condition], *, decided: bool, pages_only: bool
) -> tuple[Hits, pl.Series | None]:
    """Hits, and which of them match, if not all do. Those that can't matter are dropped early, which saves the most.

    `decided` says that the caller will ask about bots, pages or visits, and `pages_only` that it counts no other hits.
    """
    late = [condition for condition in conditions if condition.decided]
    found = _all_hold(hits, (condition for condition in conditions if not condition.decided))
    if decided or late:
        if found is not None and found.sum() < hits.count / 2:
            clients = hits.client.codes
            hits, found = _narrowed(hits, found, clients.is_in(clients.filter(found).unique().implode()))
        if (pages_only or any(condition.only_pages for condition in late)) and not hits.counting.strict_bots:
            hits, found = _narrowed(hits, found, hits.page_like | hits.probe)
        found = _all_hold(hits, late, found)
    if found is None or decided:
        return hits, found
    return hits.narrowed(found.arg_true()), None  # nothing more depends on the other hits


def signals_among(hits: Hits, rows: pl.Series, conditions: Sequence[Condition]) -> pl.Series:
    """Those of some beacons or events that match. For pages and visits, each goes by its visitor's latest page."""
    if rows.is_empty() or not conditions:
        return rows
    of_pages = [each for each in conditions if replace(each, negated=False).only_pages]
    if (found := _all_hold(hits, (each for each in conditions if each not in of_pages))) is not None:
        rows = rows.filter(found.gather(rows))
    if of_pages:
        every = pl.DataFrame({"visitor": hits.visitor, "time": hits.fact("time")}).with_row_index()
        latest = (
            every[rows]
            .sort("time")
            .join_asof(
                every[hits.visits.pages["row"]].sort("time", maintain_order=True),
                on="time",
                by="visitor",
                check_sortedness=False,
            )
        )
        rows, columns = latest["index"], Columns.of(hits)
        holds = [each.holds(hits, columns).gather(latest["index_right"]).fill_null(each.negated) for each in of_pages]
        rows = rows.filter(reduce(and_, holds))
    return rows


def _narrowed(hits: Hits, found: pl.Series | None, kept: pl.Series) -> tuple[Hits, pl.Series | None]:
    return hits.narrowed(kept.arg_true()), None if found is None else found.filter(kept)


def _all_hold(hits: Hits, conditions: Iterable[Condition], found: pl.Series | None = None) -> pl.Series | None:
    columns = Columns.of(hits)
    for condition in conditions:
        holds = condition.holds(hits, columns)
        found = holds if found is None else found & holds
    return found
