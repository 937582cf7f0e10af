"""The step "split": each vhost-day's own lines, as they were logged, and each once.

The detail says which lines of which logs they are, and the archive has their bytes. Splitting ahead of time spares a
download from unpacking every other vhost's lines too. A day that isn't split yet gives the same lines, more slowly.
"""

import uuid
from collections import defaultdict
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from datetime import date, timedelta
from functools import partial
from itertools import groupby
from typing import cast

import polars as pl
from django.db.models import Exists, F, Max, OuterRef, Q, QuerySet

from ingest import locks
from ingest.batches import reparse
from ingest.files import archive
from ingest.files.content import zstd
from ingest.formats.base import ACCESS
from ingest.ledger import name_routes, overlaps
from ingest.models import DetailFile, Log, RawPiece, Segment, Unlisted, VhostDay, data_store
from ingest.summaries import planner, read_hits, zone_changes
from ingest.summaries.planner import Plan

FOLDER = "split"
VERSION = 1
FURTHEST_AHEAD_OF_UTC = timedelta(hours=14)  # of any time zone
Segments = list[tuple[int, int, str]]  # log, first line and key, in that order


@dataclass
class _Snapshot:
    """Where the lines of some vhost-days lie, as the ledger had it at one moment."""

    pieces: list[RawPiece]  # of the days that are split
    plans: list[tuple[Plan, Segments]]  # for the others


def split_stale(only: Q, progress: Callable[[int, int], None] | None = None) -> int:
    """Split the vhost-days that have changed since they were last split, and return their number."""
    with locks.held(locks.Job.SPLIT):
        name_routes.reconcile()
        zone_changes.reconcile()
        stale = VhostDay.objects.filter(only, generation__gt=F("split"), day__gt=last_pruned_day(Log.objects.all()))
        plans = _take_snapshot(stale, RawPiece.objects.none()).plans
        for done, (plan, segments) in enumerate(plans, 1):
            _commit(plan, _write_pieces(plan, segments))
            if progress:
                progress(done, len(plans))
    return sum(len(plan.units) for plan, _ in plans)


def last_pruned_day(logs: QuerySet[Log]) -> date:
    """Return the last day that may lack raw lines of these logs, in whatever time zone."""
    time = logs.filter(kind=ACCESS).aggregate(time=Max("pruned_until"))["time"]
    if time is None:
        return date.min
    return cast(date, (time + FURTHEST_AHEAD_OF_UTC).date())


def drop(pieces: QuerySet[RawPiece]) -> None:
    """Remove the files that hold these pieces. Their other days are split again. Call this under `locks.ledger`."""
    keys = set(pieces.values_list("key", flat=True))
    in_same_files = RawPiece.objects.filter(key__in=keys)
    has_piece_there = Exists(in_same_files.filter(vhost=OuterRef("vhost"), day=OuterRef("day")))
    VhostDay.objects.filter(has_piece_there).update(split=0)
    in_same_files.delete()
    Unlisted.add(*keys)


def read_lines(vhost_days: Q) -> Iterator[bytes]:
    """Yield the lines of these vhost-days, day by day and a block at a time."""
    is_split = Q(split=F("generation"))
    for day in VhostDay.objects.filter(vhost_days).order_by("day").values_list("day", flat=True).distinct():
        days = VhostDay.objects.filter(vhost_days, day=day)
        pieces = RawPiece.objects.filter(day=day, vhost__in=days.filter(is_split).values("vhost"))
        snapshot = _take_snapshot(days.exclude(is_split), pieces)
        for piece in snapshot.pieces:
            yield zstd.decompress(data_store().read(piece.key, range(piece.start, piece.start + piece.size)))
        for plan, segments in snapshot.plans:
            yield from _read_unsplit_lines(plan, segments)


def _read_unsplit_lines(plan: Plan, segments: Segments) -> Iterator[bytes]:
    try:
        for chunk in plan.chunks():
            for _unit, block in _read_blocks(segments, chunk):
                yield block
    except (FileNotFoundError, zstd.ZstdError):  # the next verification then tells the operator which file it is
        Segment.objects.filter(log__in={log_id for log_id, _, _ in segments}).update(verified=False)
        raise


def _take_snapshot(unsplit_days: QuerySet[VhostDay], pieces: QuerySet[RawPiece]) -> _Snapshot:
    """Plan the reading of some days, and fetch the pieces of others, under one hold of the ledger's lock.

    If a plan needs pruned detail, that is restored without the lock, and all is planned again.
    """
    tried: set[DetailFile] = set()
    while True:
        with overlaps.settled():
            plans = planner.plan(list(unsplit_days.all()), bounded=False)
            pruned = planner.find_pruned_files(plans) - tried
            if not pruned:
                with_segments = [(plan, _list_segments(plan)) for plan in plans]
                return _Snapshot(list(pieces.order_by("vhost", "pk")), with_segments)
        reparse.restore(pruned)
        tried |= pruned


def _list_segments(plan: Plan) -> Segments:
    segments = Segment.objects.filter(log__in=[log.id for log in plan.logs])
    return list(segments.order_by("log", "first_line").values_list("log", "first_line", "key"))


def _read_blocks(segments: Segments, chunk: Plan) -> Iterator[tuple[int, bytes]]:
    """Yield the number of a unit with its lines in one segment, for all units and segments. Earlier ones come first."""
    hits = read_hits.read(data_store(), chunk, ["time", "line"])

    # A log's id and a line's number make one integer, so that one search finds the segment of every hit.
    starts = pl.Series([log_id << 32 | first_line for log_id, first_line, _ in segments], dtype=pl.Int64)
    places = hits["log"].cast(pl.Int64) * (1 << 32) + hits["line"]
    numbers = starts.search_sorted(places, side="right") - 1
    hits = hits.select("unit", "time", segment=numbers, index=places - starts.gather(numbers))

    # One syslog line may stand for several hits.
    groups = hits.group_by("segment", "unit").agg(pl.col("index").unique().sort(), pl.col("time").min())
    groups = groups.sort(pl.col("time").min().over("segment"), "segment").drop("time")
    for number, rows in groupby(groups.iter_rows(), key=lambda row: row[0]):
        _log_id, _first_line, key = segments[number]
        lines = archive.read(data_store(), key).split(b"\n")
        for _, unit, indexes in rows:
            own_lines = map(lines.__getitem__, indexes)  # quicker than a loop in Python
            yield unit, b"\n".join([*own_lines, b""])


def _write_pieces(plan: Plan, segments: Segments) -> list[RawPiece]:
    """Write a file for each chunk of the plan, and return the pieces in them, unsaved."""
    name = uuid.uuid4().hex
    chunks = list(plan.chunks())
    keys = [f"{FOLDER}/{name[:2]}/{name}-{number}.v{VERSION}.zst" for number in range(len(chunks))]
    Unlisted.reserve(*keys)
    pieces = []
    with ThreadPoolExecutor(2) as pool:
        for pieces_of_file in pool.map(partial(_write_file, segments), chunks, keys):
            pieces += pieces_of_file
    return pieces


def _write_file(segments: Segments, chunk: Plan, key: str) -> list[RawPiece]:
    """Write a chunk's lines as one zstd frame for each vhost-day, and return where each frame lies."""
    blocks = defaultdict(list)
    for number, block in _read_blocks(segments, chunk):
        blocks[number].append(block)

    frames = []
    pieces = []
    start = 0
    for number in list(blocks):
        unit = chunk.units[number]
        frame = zstd.compress(b"".join(blocks.pop(number)), 1)  # popping frees the lines as they are packed
        frames.append(frame)
        pieces.append(RawPiece(vhost_id=unit.vhost_id, day=unit.day, key=key, start=start, size=len(frame)))
        start += len(frame)
    data_store().write(key, frames)
    return pieces


def _commit(plan: Plan, pieces: list[RawPiece]) -> None:
    """List the new pieces in place of their days' old ones, and let the files go that no piece is left in."""
    vhosts_by_day = defaultdict(list)
    for unit in plan.units:
        vhosts_by_day[unit.day, unit.generation].append(unit.vhost_id)
    with locks.ledger():
        old_keys: set[str] = set()
        for (day, generation), vhost_ids in vhosts_by_day.items():
            old = RawPiece.objects.filter(day=day, vhost__in=vhost_ids)
            old_keys.update(old.values_list("key", flat=True))
            old.delete()
            VhostDay.objects.filter(day=day, vhost__in=vhost_ids).update(split=generation)
        RawPiece.objects.bulk_create(pieces, batch_size=2000)
        Unlisted.keep(*{piece.key for piece in pieces})
        still_used = set(RawPiece.objects.filter(key__in=old_keys).values_list("key", flat=True))
        Unlisted.add(*(old_keys - still_used))
