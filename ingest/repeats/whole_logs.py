"""The three cases that are decided by how a log begins, and not by the hits that it shares with another."""

from collections import defaultdict

import polars as pl
from polars import col

from ingest.models import Log
from ingest.repeats import evidence

MOST_TRIED = 100  # places in one file at which a log may begin again


def find_joined_twice(hits: pl.DataFrame, logs: list[Log]) -> list[int]:
    """Return the rows where a file holds a log a second time, as `cat *` makes of a log and an earlier copy of it.

    The stretch must be just what some file held. Other identical lines within a log all count.
    """
    opens_a_stretch = col("exact").ne_missing(col("exact").shift()) | col("log").ne_missing(col("log").shift())
    first_hits = hits.filter(col("log").ne_missing(col("log").shift())).select("exact", joined="log")
    places = hits.filter(opens_a_stretch).select("row", "log", "exact").join(first_hits, on="exact")
    repeated = places.group_by("log", "joined").agg(col("row").sort()).filter(col("row").list.len() > 1)

    by_id = {log.pk: log for log in logs}
    rows: list[int] = []
    for holder, joined, starts in repeated.iter_rows():
        original, end = _slice_of(hits, by_id[joined]), _slice_of(hits, by_id[holder])["row"][-1] + 1
        stretches = []
        for start in starts[:MOST_TRIED]:
            stretches.append((start, _count_alike(original["exact"], hits["exact"].slice(start, end - start))))
        stretches.sort(key=lambda stretch: -stretch[1])
        for start, length in stretches[1:]:
            # A log that is its own beginning twice over has just its identical lines.
            is_apart = holder != joined or start > stretches[0][0] + length
            if is_apart and _was_a_file(original, length, by_id[joined]):
                rows += range(start, start + length)
    return sorted(set(rows))


def _was_a_file(hits: pl.DataFrame, length: int, log: Log) -> bool:
    """Tell whether some file held just so many of the log's hits, and they are of more than one second."""
    beginning = hits.head(length)
    ends_there = length == hits.height or beginning["line"][-1] in log.ends
    return ends_there and beginning["second"].n_unique() > 1


def unite_servers(hits: pl.DataFrame, logs: list[Log]) -> pl.DataFrame:
    """Give one server's name to the logs that are the same varied log under several."""
    for longest, *others in _group_by_first_line([log for log in logs if log.server_id and not log.forgotten]):
        theirs = _slice_of(hits, longest)
        for log in others:
            if log.server_id == longest.server_id:
                continue
            own = _slice_of(hits, log)
            is_beginning = _count_alike(own["exact"], theirs["exact"]) == own.height
            if is_beginning and evidence.is_plainly_varied(own):
                server = pl.when(col("log") == log.pk).then(pl.lit(longest.server_id, pl.Int32)).otherwise("server")
                hits = hits.with_columns(server=server)
    return hits


def find_mended(logs: list[Log], pairs: set[tuple[int, int]]) -> list[Log]:
    """Find the damaged logs that have a sound copy. What only they have is what the damage made of their lines."""
    mended = []
    for alike in _group_by_first_line([log for log in logs if not log.forgotten]):
        for log in alike:
            if log.damaged and any(_is_sound_copy(other, log, pairs) for other in alike):
                mended.append(log)
    return mended


def _is_sound_copy(copy: Log, damaged: Log, pairs: set[tuple[int, int]]) -> bool:
    # Damage can make a file's content a little longer, but a copy that is much shorter was filtered.
    return not copy.damaged and (damaged.pk, copy.pk) in pairs and copy.size >= 0.9 * damaged.size


def _group_by_first_line(logs: list[Log]) -> list[list[Log]]:
    """Each group has several logs, the longest first."""
    groups = defaultdict(list)
    for log in sorted(logs, key=lambda log: (-log.size, -log.pk)):
        groups[log.head].append(log)
    return [group for group in groups.values() if len(group) > 1]


def _slice_of(hits: pl.DataFrame, log: Log) -> pl.DataFrame:
    start = hits["log"].search_sorted(log.pk, side="left")
    return hits.slice(start, hits["log"].search_sorted(log.pk, side="right") - start)


def _count_alike(ours: pl.Series, theirs: pl.Series) -> int:
    """Count the values with which both begin."""
    length = min(ours.len(), theirs.len())
    differences = (ours.head(length) != theirs.head(length)).arg_true()
    if differences.is_empty():
        return length
    return int(differences[0])
