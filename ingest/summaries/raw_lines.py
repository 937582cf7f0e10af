"""The step "split": each vhost-day's own lines, as they were logged, and each once.

The detail says which lines of which logs they are, and the archive has their bytes. Splitting ahead of time spares a
download from unpacking every other vhost's lines too. A day that isn't split yet gives the same lines, more slowly.
"""

import uuid
from collections import defaultdict
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from datetime import date, timedelta
from functools import partial
from itertools import groupby

import polars as pl
from django.db.models import Exists, F, Max, OuterRef, Q, QuerySet

from ingest import locks
from ingest.batches import reparse
from ingest.files import archive
from ingest.files.content import zstd
from ingest.formats.base import ACCESS
from ingest.ledger import name_routes, overlaps
from ingest.models import Log, RawPiece, Segment, Unlisted, VhostDay, data_store
from ingest.summaries import planner, read_hits, zone_changes
from ingest.summaries.planner import Plan

FOLDER = "split"
VERSION = 1
Segments = list[tuple[int, int, str]]  # log, first line and key, in that order


def split_stale(only: Q, progress: Callable[[int, int], None] | None = None) -> int:
    """Says how many vhost-days it split."""
    with locks.held(locks.Job.SPLIT):
        name_routes.reconcile()
        zone_changes.reconcile()
        stale = VhostDay.objects.filter(only, generation__gt=F("split"), day__gt=last_pruned_day(Log.objects.all()))
        plans = _planned(stale)
        for done, (plan, segments) in enumerate(plans, 1):
            name, chunks = uuid.uuid4().hex, list(plan.chunks())
            keys = [f"{FOLDER}/{name[:2]}/{name}-{number}.v{VERSION}.zst" for number in range(len(chunks))]
            Unlisted.add(*keys)
            with ThreadPoolExecutor(2) as pool:
                pieces = [piece for each in pool.map(partial(_pack, segments), chunks, keys) for piece in each]
            _commit(plan, pieces)
            if progress:
                progress(done, len(plans))
    return sum(len(plan.units) for plan, _ in plans)


def last_pruned_day(logs: QuerySet[Log]) -> date:
    """In whatever zone, the days after it have all their lines."""
    time = logs.filter(kind=ACCESS).aggregate(time=Max("pruned_until"))["time"]
    return (time + timedelta(hours=14)).date() if time else date.min


def drop(pieces: QuerySet[RawPiece]) -> None:
    """Their files go, so the other days in those are split again. Call this under `locks.ledger`."""
    keys = set(pieces.values_list("key", flat=True))
    pieces = RawPiece.objects.filter(key__in=keys)
    VhostDay.objects.filter(Exists(pieces.filter(vhost=OuterRef("vhost"), day=OuterRef("day")))).update(split=0)
    pieces.delete()
    Unlisted.add(*keys)


def lines_of(vhost_days: Q) -> Iterator[bytes]:
    """Day by day, a block at a time."""
    for day in VhostDay.objects.filter(vhost_days).order_by("day").values_list("day", flat=True).distinct():
        with locks.ledger():
            days = VhostDay.objects.filter(vhost_days, day=day)
            ready = RawPiece.objects.filter(day=day, vhost__in=days.filter(split=F("generation")).values("vhost"))
            pieces, plans = list(ready.order_by("vhost", "pk")), _planned(days.exclude(split=F("generation")))
        for piece in pieces:
            yield zstd.decompress(data_store().read(piece.key, range(piece.start, piece.start + piece.size)))
        for plan, segments in plans:
            try:
                yield from (block for chunk in plan.chunks() for _, block in _blocks(segments, chunk))
            except (FileNotFoundError, zstd.ZstdError):  # the next verification then tells the operator which
                Segment.objects.filter(log__in={log for log, _, _ in segments}).update(verified=False)
                raise


def _planned(days: QuerySet[VhostDay]) -> list[tuple[Plan, Segments]]:
    with locks.ledger():
        overlaps.settle()
        found = list(days)
        plans = planner.plan(found, bounded=False)
        if any(plan.pruned_units for plan in plans):
            reparse.restore({file for plan in plans for file in plan.files})
            plans = planner.plan(found, bounded=False)
        rows = Segment.objects.order_by("log", "first_line").values_list("log", "first_line", "key")
        return [(plan, list(rows.filter(log__in=[log.id for log in plan.logs]))) for plan in plans]


def _blocks(segments: Segments, chunk: Plan) -> Iterator[tuple[int, bytes]]:
    """Each unit's lines in each segment, the earlier segments first."""
    hits = read_hits.read(data_store(), chunk, ["time", "line"])
    starts = pl.Series([log << 32 | line for log, line, _ in segments], dtype=pl.Int64)
    places = hits["log"].cast(pl.Int64) * (1 << 32) + hits["line"]
    numbers = starts.search_sorted(places, side="right") - 1
    hits = hits.select("unit", "time", segment=numbers, index=places - starts.gather(numbers))
    # One syslog line may stand for several hits.
    groups = hits.group_by("segment", "unit").agg(pl.col("index").unique().sort(), pl.col("time").min())
    groups = groups.sort(pl.col("time").min().over("segment"), "segment").drop("time")
    for number, rows in groupby(groups.iter_rows(), key=lambda row: row[0]):
        lines = archive.read(data_store(), segments[number][2]).split(b"\n")
        for _, unit, indexes in rows:
            yield unit, b"\n".join([*map(lines.__getitem__, indexes), b""])


def _pack(segments: Segments, chunk: Plan, key: str) -> list[RawPiece]:
    blocks = defaultdict(list)
    for number, block in _blocks(segments, chunk):
        blocks[number].append(block)
    frames = {chunk.units[unit]: zstd.compress(b"".join(blocks.pop(unit)), 1) for unit in list(blocks)}
    data_store().write(key, frames.values())
    pieces, start = [], 0
    for unit, frame in frames.items():
        pieces.append(RawPiece(vhost_id=unit.vhost_id, day=unit.day, key=key, start=start, size=len(frame)))
        start += len(frame)
    return pieces


def _commit(plan: Plan, pieces: list[RawPiece]) -> None:
    by_day = defaultdict(list)
    for unit in plan.units:
        by_day[unit.day, unit.generation].append(unit.vhost_id)
    with locks.ledger():
        replaced: set[str] = set()
        for (day, generation), vhosts in by_day.items():
            old = RawPiece.objects.filter(day=day, vhost__in=vhosts)
            replaced |= set(old.values_list("key", flat=True))
            old.delete()
            VhostDay.objects.filter(day=day, vhost__in=vhosts).update(split=generation)
        RawPiece.objects.bulk_create(pieces, 2000)
        Unlisted.keep(*{piece.key for piece in pieces})
        Unlisted.add(*replaced - set(RawPiece.objects.filter(key__in=replaced).values_list("key", flat=True)))
