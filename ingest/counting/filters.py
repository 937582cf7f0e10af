"""Which hits a report's filters keep. Bots and visits are decided first, as if there were no filter."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import reduce
from operator import and_

import polars as pl

from ingest.counting.declarations import FLAGS, PAGE_FLAGS, Base, Dimension
from ingest.counting.dimension_values import Columns
from ingest.counting.hits import Hits


@dataclass(frozen=True)
class Condition:
    """One filter of a report: a dimension's key must fit a pattern or, if `negated`, must not."""

    dimension: Dimension
    pattern: str  # a regular expression for its keys
    negated: bool = False

    @property
    def bases(self) -> list[Base]:
        """The columns of the hits that this condition reads."""
        bases = [self.dimension.base]
        if self.dimension.where:
            bases.append(FLAGS[self.dimension.where])
        return bases

    @property
    def decided(self) -> bool:
        """Whether bots, pages or visits must be decided before this condition can be tested."""
        return any(base.decided for base in self.bases)

    @property
    def is_about_pages(self) -> bool:
        """Whether only pages have a value for its dimension."""
        return any(base.of_visit or base.name in PAGE_FLAGS for base in self.bases)

    @property
    def only_pages(self) -> bool:
        """Whether nothing but a page can match."""
        return self.is_about_pages and not self.negated

    def holds(self, hits: Hits, columns: Columns) -> pl.Series:
        """Tell for each hit whether it matches."""
        dimension = self.dimension
        pattern = self.pattern
        if dimension.several:
            pattern = "(?m)" + pattern  # each of a hit's keys is a line

        def fits(keys: pl.Series) -> pl.Series:
            return keys.str.contains(pattern)

        blank_fits = False
        if dimension.blank is not None:
            blank_fits = fits(pl.Series([dimension.blank])).item()
        found = columns[dimension].test(fits, null=blank_fits)
        if dimension.base.of_visit:
            found &= hits.page
        elif dimension.where:
            found &= getattr(hits, dimension.where)
        if self.negated:
            return ~found
        return found


def apply_conditions(
    hits: Hits, conditions: Sequence[Condition], *, decided: bool, pages_only: bool
) -> tuple[Hits, pl.Series | None]:
    """Apply the conditions. Return hits, and a flag for each that says whether it matches, or None if all do.

    Hits that don't match stay as long as bots and visits depend on them. The others are dropped as early as can be.
    `decided` says that the caller will ask about bots, pages or visits, and `pages_only` that it counts no other hits.
    """
    early = [condition for condition in conditions if not condition.decided]
    late = [condition for condition in conditions if condition.decided]
    found = _test_all(hits, early)
    if decided or late:
        if found is not None and found.sum() < hits.count / 2:
            # Bots and visits are decided client by client, so clients without any match can go.
            clients = hits.client.codes
            has_a_match = clients.is_in(clients.filter(found).unique().implode())
            hits, found = _keep_only(hits, found, has_a_match)
        needs_only_pages = pages_only or any(condition.only_pages for condition in late)
        if needs_only_pages and not hits.counting.strict_bots:
            # Probes stay, because they tell who is a bot. Strict bots are told by all their hits.
            hits, found = _keep_only(hits, found, hits.page_like | hits.probe)
        found = _test_all(hits, late, found)
    if found is None or decided:
        return hits, found
    return hits.narrow_to(found.arg_true()), None  # nothing more depends on the other hits


def select_signals(hits: Hits, rows: pl.Series, conditions: Sequence[Condition]) -> pl.Series:
    """Return those of these rows, which are beacons or events, that match the conditions.

    Beacons and events are no pages. A condition on pages or visits is tested on their visitor's latest page.
    """
    if rows.is_empty() or not conditions:
        return rows
    on_pages = [condition for condition in conditions if condition.is_about_pages]
    on_signals = [condition for condition in conditions if not condition.is_about_pages]
    found = _test_all(hits, on_signals)
    if found is not None:
        rows = rows.filter(found.gather(rows))
    if not on_pages:
        return rows

    every_hit = pl.DataFrame({"visitor": hits.visitor, "time": hits.fact("time")}).with_row_index()
    signals = every_hit[rows].sort("time")
    pages = every_hit[hits.visits.pages["row"]].sort("time", maintain_order=True)
    paired = signals.join_asof(pages, on="time", by="visitor", check_sortedness=False)
    columns = Columns.for_hits(hits)
    results = []
    for condition in on_pages:
        of_latest_page = condition.holds(hits, columns).gather(paired["index_right"])
        results.append(of_latest_page.fill_null(condition.negated))  # without a page, only a negation holds
    return paired["index"].filter(reduce(and_, results))


def _keep_only(hits: Hits, found: pl.Series | None, kept: pl.Series) -> tuple[Hits, pl.Series | None]:
    """Drop the hits that are not flagged in `kept`, along with their flags in `found`."""
    hits = hits.narrow_to(kept.arg_true())
    if found is not None:
        found = found.filter(kept)
    return hits, found


def _test_all(hits: Hits, conditions: Iterable[Condition], found: pl.Series | None = None) -> pl.Series | None:
    """Flag the hits that are `found` so far and match all the conditions. None stands for all hits."""
    columns = Columns.for_hits(hits)
    for condition in conditions:
        holds = condition.holds(hits, columns)
        if found is None:
            found = holds
        else:
            found = found & holds
    return found
