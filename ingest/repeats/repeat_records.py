"""Comparing groups of logs, and recording in the ledger which of their lines are repeats."""

from dataclasses import dataclass
from datetime import datetime

import polars as pl
from polars import col

from ingest.days import staleness
from ingest.files import repeat_spans
from ingest.formats.base import ACCESS
from ingest.models import DetailFile, Log, Overlap, Portion, Repeats
from ingest.repeats import comparison, stored_hits

_INSTANT = pl.Datetime("us", "UTC")


@dataclass
class LogGroup:
    """All the logs that may share traffic between two instants. Only their hits of that time get a new verdict."""

    logs: list[Log]
    start: datetime
    end: datetime


def judge(groups: list[LogGroup], missed: set[DetailFile]) -> None:
    """Compare each group within itself. Small ones go together, as a call into Polars has a fixed cost.

    The pruned files that it would have read are added to `missed`.
    """
    logs = [log for group in groups for log in group.logs]
    log_ids = [log.pk for log in logs]
    stored = stored_hits.read_whole(logs)
    missed.update(stored.pruned)
    old = repeat_spans.is_within(Repeats.objects.filter(log__in=log_ids).values_list("spans", flat=True))
    hits = _mark_groups(stored.hits, groups).with_row_index("stored_row").with_columns(was_repeat=old)
    hits = hits.with_columns(stays=col("was_repeat") & _may_count_out_of_sight(hits, stored.pruned))

    is_compared = ~col("erased") & ~col("stays") & ~col("log").is_in([log.pk for log in logs if log.replaced])
    outcome = comparison.compare(hits.filter(is_compared), logs)
    is_repeat = col("stored_row").is_in(outcome.repeats.implode())
    hits = hits.select(
        *("log", "line", "second", "route", "weight", "was_repeat"),
        repeat=pl.when(is_compared & col("due")).then(is_repeat).otherwise("was_repeat"),
        copied=col("stored_row").is_in(outcome.copied.implode()),
    )

    unreadable = _list_lines(stored.pruned, log_ids).with_columns(was_repeat=old, repeat=old)
    if unreadable.height:
        hits = pl.concat([hits, unreadable], how="diagonal").sort("log", "line")
    packed = repeat_spans.pack(hits)
    hits = hits.with_columns(repeat=repeat_spans.is_within(packed.values()))
    _store(packed, log_ids)
    _store_pairs(outcome.pairs, hits, groups)
    _count(hits, groups)
    if logs[0].kind == ACCESS:
        _make_changed_days_stale(hits)


def _mark_groups(hits: pl.DataFrame, groups: list[LogGroup]) -> pl.DataFrame:
    """Mark the hits that are `due` for a verdict, and keep the keys of different groups apart."""
    rows = []
    for number, group in enumerate(groups):
        rows += [(log.pk, number, int(group.start.timestamp()), int(group.end.timestamp())) for log in group.logs]
    schema = {"log": pl.UInt32, "group": pl.UInt64, "start": pl.Int64, "end": pl.Int64}
    hits = hits.join(pl.DataFrame(rows, schema, orient="row"), on="log", maintain_order="left")
    apart = col("rough", "exact", "path") ^ col("group")
    return hits.with_columns(apart, due=col("second").is_between("start", "end")).drop("group", "start", "end")


def _may_count_out_of_sight(hits: pl.DataFrame, gone: list[DetailFile]) -> pl.Expr:
    """Tell whether a hit's twin may be erased or pruned. It must not come back for the lack of it."""
    erased_seconds = hits.filter("erased")["second"]
    pruned_days = pl.Series(list(Portion.objects.filter(file__in=gone).values_list("day", flat=True)), dtype=pl.Date)
    beside_erased = col("site").is_null() & col("second").is_in(erased_seconds.implode())
    return beside_erased | pl.from_epoch("second").dt.date().is_in(pruned_days.implode())


def _list_lines(gone: list[DetailFile], log_ids: list[int]) -> pl.DataFrame:
    """List the lines that these logs had in files which are gone."""
    rows = [span[:3] for file in gone for span in file.spans or [] if span[0] in log_ids]
    stretches = pl.DataFrame(rows, dict.fromkeys(["log", "first", "last"], pl.UInt32), orient="row")
    lines = stretches.select("log", line=pl.int_ranges("first", col("last") + 1, dtype=pl.UInt32)).explode("line")
    return lines.with_columns(weight=pl.lit(1, pl.UInt32))


def _store(packed: dict[int, bytes], log_ids: list[int]) -> None:
    Repeats.objects.filter(log__in=log_ids).delete()
    Repeats.objects.bulk_create((Repeats(log_id=log, spans=own) for log, own in packed.items()), batch_size=1000)


def _store_pairs(pairs: set[tuple[int, int]], hits: pl.DataFrame, groups: list[LogGroup]) -> None:
    """A pair is dropped only if neither log has a repeat left that may be owed to it."""
    having_repeats = set(hits.filter("repeat")["log"].unique())
    clear = [log.pk for group in groups for log in group.logs if log.pk not in having_repeats]
    Overlap.objects.filter(first__in=clear, second__in=clear).delete()
    rows = (Overlap(first_id=first, second_id=second) for first, second in pairs if first <= second)
    Overlap.objects.bulk_create(rows, batch_size=1000, ignore_conflicts=True)


def _count(hits: pl.DataFrame, groups: list[LogGroup]) -> None:
    """Bring each log's number of repeats up to date."""
    sums = hits.group_by("log").agg(
        repeated=col("weight").filter("repeat").sum(),
        winning=col("weight").filter(col("copied") & ~col("repeat")).sum(),
    )
    repeated, winning = (dict(sums.select("log", name).iter_rows()) for name in ("repeated", "winning"))
    for group in groups:
        more = {}
        for log in group.logs:
            now = min(log.hits, repeated.get(log.pk, 0))
            more[log.pk], log.repeated = now - log.repeated, now
        _blame([log for log in group.logs if not log.forgotten], more, winning)
    logs = [log for group in groups for log in group.logs]
    Log.objects.bulk_update(logs, ["repeated", "repeats_brought"], batch_size=500)


def _blame(logs: list[Log], more: dict[int, int], winning: dict[int, int]) -> None:
    """Put the new repeats down to the logs that have just grown, so that a load can say how many lines it added.

    Each answers first for its own repeats, and then for the hits with which it took the place of others.
    """
    left = sum(more[log.pk] for log in logs)
    grown = [log for log in logs if log.uncompared_from]
    for most in (more, winning):
        for log in grown:
            share = max(0, min(left, most.get(log.pk, 0)))
            log.repeats_brought += share
            left -= share
    if grown:
        grown[0].repeats_brought += left


def _make_changed_days_stale(hits: pl.DataFrame) -> None:
    changed = hits.filter(col("repeat") != col("was_repeat")).drop_nulls("route")
    if changed.is_empty():
        return
    time = pl.from_epoch("second").cast(_INSTANT)
    days = changed.group_by(col("route").cast(pl.Int64), time.dt.date()).agg(first=time.min(), last=time.max())
    staleness.make_stale(days)
