"""Comparing some suspects, from their stored hits to the verdict on each."""

from dataclasses import dataclass

import polars as pl
from polars import col

from ingest.formats.base import ERROR
from ingest.models import Log
from ingest.repeats import evidence, fragments, shared_hits, slices, verdict, whole_logs


@dataclass
class Comparison:
    repeats: pl.Series  # rows
    copied: pl.Series  # the rows that are in more than one log, whether or not they count
    pairs: set[tuple[int, int]]  # of the logs that share traffic, in both orders


def compare(hits: pl.DataFrame, logs: list[Log]) -> Comparison:
    """Judge hits as `reading` gives them. The outcome names them by their column `stored_row`."""
    hits = hits.with_row_index("row")
    joined_twice = hits[whole_logs.find_joined_twice(hits, logs)]
    if joined_twice.height:
        hits = hits.join(joined_twice, on="row", how="anti", maintain_order="left").drop("row").with_row_index("row")

    hits = whole_logs.unite_servers(fragments.mend(hits), logs)
    described = _describe(logs, hits)
    # Whether a forgotten log was joined into another shows only in the whole of both.
    if any(log.forgotten for log in logs):
        parts = [_compare_slice(slices.Slice(hits, is_own=pl.lit(True)), described, logs)]
    else:
        parts = [_compare_slice(part, described, logs) for part in slices.cut_by_time(hits)]

    pairs = {pair for part in parts for pair in part.pairs}
    is_mended = col("log").is_in([log.pk for log in whole_logs.find_mended(logs, pairs)])
    repeats = [joined_twice["stored_row"], hits.filter(is_mended)["stored_row"], *(part.repeats for part in parts)]
    return Comparison(
        repeats=pl.concat(repeats),
        copied=pl.concat(part.copied for part in parts),
        pairs=pairs | {(log, log) for log in joined_twice["log"].unique()},
    )


def _compare_slice(part: slices.Slice, described: pl.DataFrame, logs: list[Log]) -> Comparison:
    hits = part.hits.drop("row").with_row_index("row")
    copies = evidence.keep_copies(shared_hits.find_shared(hits, described), hits, described)
    copies = copies.filter(col("row").is_in(hits.filter(part.is_own)["row"].implode()))
    pairs = set(copies.select("log", "other").unique().rows())
    # All of a mended log is a repeat, so it must take no hit from its sound copy.
    copies = copies.filter(~col("log").is_in([log.pk for log in whole_logs.find_mended(logs, pairs)]))
    return Comparison(
        repeats=hits["stored_row"].gather(verdict.find_repeats(copies, hits, described)),
        copied=hits["stored_row"].gather(copies["row"]),
        pairs=pairs,
    )


def _describe(logs: list[Log], hits: pl.DataFrame) -> pl.DataFrame:
    """Make a row for each log, with its `shape`, its `standing` by size, and the `preference` for its hits."""
    facts = dict(hits.group_by("log").agg(col("facts").max()).iter_rows())

    def preference(log: Log) -> tuple[object, ...]:
        # A forgotten log is first, as what it claims must count nowhere. Then comes the log that says the most.
        says_more = -facts.get(log.pk, 0), not log.vhost_outranks
        # An event is shown with its file's name, and a log has fewer lines than a file that it was joined into.
        size = log.hits if log.kind == ERROR else -log.hits
        return not log.forgotten, log.damaged, *says_more, size, log.format

    # Of two that are otherwise alike, the later one is the correction.
    preferred = sorted(logs, key=lambda log: (*preference(log), -log.pk))
    by_size = sorted(logs, key=lambda log: (log.forgotten, -log.hits, log.head, log.pk))
    standings = {log.pk: number for number, log in enumerate(by_size)}
    shapes: dict[tuple[object, ...], int] = {}
    rows = []
    for number, log in enumerate(preferred):
        shape = shapes.setdefault((log.format, facts.get(log.pk)), len(shapes))
        rows.append((log.pk, number, standings[log.pk], shape, log.shipped, log.forgotten, log.lines_have_vhosts))
    numbers = dict.fromkeys(["log", "preference", "standing", "shape"], pl.UInt32)
    flags = dict.fromkeys(["shipped", "forgotten", "lines_have_vhosts"], pl.Boolean)
    return pl.DataFrame(rows, {**numbers, **flags}, orient="row")
