"""Summarising a vhost-day that is too large for memory, exactly, by way of temporary files.

Its hits are cut by client, which keeps every visitor, visit and scanner whole. The parts' lists are then cut by key, so
that no more than a part of a list is ever held while its top rows are found.
"""

import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path

import polars as pl
from polars import col

from ingest.dimensions import MEASURES
from ingest.distinct import per_distinct
from ingest.enrich import clients
from ingest.rules import Rules
from ingest.summariser import Summaries, bounded, summarise


class Piles:
    """Rows, sorted onto piles on disk by a hash, and read back a pile at a time."""

    def __init__(self, folder: Path, count: int) -> None:
        self._folder, self._count = Path(tempfile.mkdtemp(dir=folder)), count
        self._files: dict[int, list[Path]] = {}

    def add(self, rows: pl.DataFrame, hashes: pl.Series) -> None:
        piles = rows.with_columns(pile=hashes % self._count).partition_by("pile", as_dict=True, include_key=False)
        for (pile,), part in piles.items():
            files = self._files.setdefault(pile, [])
            files.append(self._folder / f"{pile}-{len(files)}.parquet")
            part.write_parquet(files[-1], compression="lz4", statistics=False)

    def __iter__(self) -> Iterator[pl.DataFrame]:
        return (pl.read_parquet(files, glob=False) for files in self._files.values())


def summarise_in_parts(chunks: Iterable[pl.DataFrame], rules: Rules, id_key: bytes, parts: int) -> Summaries:
    """As `summarise`, for one unit whose hits come in chunks."""
    with tempfile.TemporaryDirectory(prefix="daybook-") as scratch:
        hits = Piles(Path(scratch), parts)
        for chunk in chunks:
            addresses = clients.before_proxies(chunk, rules.counting.patterns("trust proxy")).fill_null("-")
            hits.add(chunk, per_distinct(addresses, lambda each: clients.normalised(each).hash().to_frame())[:, 0])
        done = [summarise(chunk.clear(), [rules], id_key)]
        lists = {name: Piles(Path(scratch), parts) for name in done[0].lists}
        for pile in hits:
            done.append(summarise(pile, [rules], id_key, bound=False))
            for name, rows in done[-1].lists.items():
                lists[name].add(rows, rows["key"].hash())
                done[-1].lists[name] = rows.clear()
        whole = Summaries.joined(done)
        whole.totals = whole.totals.group_by("unit").sum()
        for name, piles in lists.items():
            for pile in piles:
                rows = pl.concat([whole.lists[name], pile.group_by("unit", "key").agg(col(*MEASURES).sum())])
                whole.lists[name] = _copied(bounded(rows))
        return whole


def _copied(rows: pl.DataFrame) -> pl.DataFrame:
    """A few rows would otherwise keep alive all the text that they were picked from."""
    return rows.with_columns(col("key") + "")
