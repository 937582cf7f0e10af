"""Joining the small archive files of a log that is loaded a few lines at a time."""

import hashlib
import uuid
from collections.abc import Iterator
from datetime import date, timedelta
from typing import Any

from django.db.models import Count, Q
from django.utils import timezone

from ingest import locks
from ingest.files import archive
from ingest.files.content import zstd
from ingest.load.pipeline import BATCH_BYTES
from ingest.models import Segment, Unlisted, data_store

# How many segments under what size are worth joining: while a log grows, and once it has stopped.
GROWING, ENDED = (16, 256 << 10), (2, 4 << 20)
ENDED_AFTER, WATCHED_FOR = timedelta(hours=1), timedelta(days=7)


def join_small_segments() -> None:
    now = timezone.now()
    lately = Q(log__updated__gt=now - ENDED_AFTER)
    for logs, (fewest, under) in ((lately, GROWING), (~lately, ENDED)):
        small = Segment.objects.filter(logs, log__updated__gt=now - WATCHED_FOR, size__lt=under, unterminated=False)
        small = small.exclude(key="")
        for pk, head, _ in small.values_list("log", "log__head").annotate(n=Count("pk")).filter(n__gte=fewest):
            for run in _runs(list(small.filter(log=pk).order_by("start"))):
                if len(run) > 1:
                    _join(run, head)


def _runs(segments: list[Segment]) -> Iterator[list[Segment]]:
    """Those that follow each other, in one day's folder."""
    run: list[Segment] = []
    for segment in segments:
        follows = run and run[-1].start + run[-1].size == segment.start and _folder(run[0]) == _folder(segment)
        if not (follows and segment.start - run[0].start < BATCH_BYTES):
            yield run
            run = []
        run.append(segment)
    yield run


def _folder(segment: Segment) -> list[str]:
    return segment.key.split("/")[:-1]


def _join(run: list[Segment], head: str) -> None:
    """A damaged one stays as it is, for the verification to tell of."""
    try:
        packed = [data_store().read(segment.key) for segment in run]
        blocks, facts = list(map(zstd.decompress, packed)), list(map(archive.facts_in, packed))
    except (FileNotFoundError, ValueError, zstd.ZstdError):
        Segment.objects.filter(pk__in=[segment.pk for segment in run]).update(verified=False)
        return
    read_alike = len({(each["zone"], each["format"]) for each in facts}) == 1
    if not read_alike or [hashlib.sha256(block).hexdigest() for block in blocks] != [each.sha256 for each in run]:
        return
    sums = {name: sum(getattr(each, name) for each in run) for name in ("size", "lines", "hits", "rejected")}
    place: dict[str, Any] = {"start": run[0].start, "first_line": run[0].first_line}
    place["sha256"], name = hashlib.sha256(b"".join(blocks)).hexdigest(), uuid.uuid4().hex
    Unlisted.add(archive.keys_of(name))
    day = date(*map(int, _folder(run[0])[1:4]))
    key = archive.write(data_store(), f"{name}-0", blocks, day, facts[-1]["server"], facts[-1] | place)
    with locks.held(head), locks.ledger():  # a load that is matching this log holds the first
        old = Segment.objects.filter(pk__in=[segment.pk for segment in run]).exclude(key="")
        if old.count() == len(run):
            old.delete()
            Segment.objects.create(log_id=run[0].log_id, unterminated=False, key=key, **place, **sums)
            Unlisted.keep(archive.keys_of(name))
            Unlisted.add(*(segment.key for segment in run))
