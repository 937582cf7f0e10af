"""Deleting raw logs, detail and error events that are older than the operator keeps. Summaries and the ledger stay."""

from collections import Counter
from datetime import UTC, date, datetime, time, timedelta

import polars as pl
from django.conf import settings
from django.db.models import Exists, F, OuterRef, Q, QuerySet
from django.utils import timezone

from ingest import locks
from ingest.batches import event_store
from ingest.collect import collector
from ingest.files import detail
from ingest.ledger import manifest, overlaps
from ingest.models import STALE, DetailFile, Log, Portion, RawPiece, Segment, Unlisted, VhostDay, data_store
from ingest.summaries import raw_lines

STAYS_RESTORED = timedelta(1)


def prune(*, dry_run: bool = False) -> Counter[str]:
    """The files leave the disk a day later. Says how many there are of each kind."""
    counts = Counter[str]()
    if limit := _limit("detail"):
        files = _old_detail(limit)
        counts["detail files pruned"] = files.count() if dry_run else sum(map(_prune_detail, files))
    if limit := _limit("raw"):
        with locks.ledger():
            old = Q(log__last_time__lt=datetime.combine(limit, time.min, UTC))
            segments = Segment.objects.filter(old).exclude(key="")
            if collector.is_copied():
                segments = segments.exclude(log__segments__copied=False)
            counts["archive files pruned"] = segments.count()
            if not dry_run:
                _prune_raw(segments)
    if days := days_of_errors():
        start = datetime.combine(timezone.localdate() - timedelta(min(days, 36_500) + 1), time.min, UTC)
        if events := event_store.older_than(start):
            counts["error events pruned"] = events
            if not dry_run:
                event_store.prune(start)
    return counts


def days_of_errors() -> int:
    """For how long events are kept, or 0. They are detail, and also the raw text, so either limit applies."""
    return min(filter(None, [settings.KEEP_DAYS["raw"], settings.KEEP_DAYS["detail"]]), default=0)


def _limit(kind: str) -> date | None:
    """The first day to keep. What a stale day may still need stays too."""
    if not (days := settings.KEEP_DAYS[kind]):
        return None
    stale = VhostDay.objects.filter(STALE).order_by("day").values_list("day", flat=True).first()
    return min(timezone.localdate() - timedelta(min(days, 36_500)), stale or date.max) - timedelta(1)


def _old_detail(limit: date) -> QuerySet[DetailFile]:
    newer = Portion.objects.filter(file=OuterRef("pk"), day__gte=limit)
    files = DetailFile.objects.exclude(key="").exclude(restored__gt=timezone.now() - STAYS_RESTORED)
    return files.filter(~Exists(newer))


def _prune_detail(file: DetailFile) -> bool:
    with locks.ledger():
        row = DetailFile.objects.filter(pk=file.pk, key=file.key)
        if not row.exists() or not overlaps.are_settled():
            return False
        # Days may have become stale since the file was picked, as by a change of zone.
        if file.portions.filter(day__gte=_limit("detail")).exists():
            return False
        logs = manifest.log_states(file.log_ids)
        hits = detail.scan(data_store(), [file.key]).select("log", "line", "cut_at").collect()
        hits = detail.current(hits.filter(pl.col("log").is_in([log.id for log in logs])), logs)
        spans = hits.group_by("log").agg(first=pl.col("line").min(), last=pl.col("line").max(), rows=pl.len())
        row.update(key="", spans=spans.rows())
        Unlisted.add(file.key)
    return True


def _prune_raw(segments: QuerySet[Segment]) -> None:
    if not (rows := list(segments.values_list("pk", "log", "key"))):
        return
    Unlisted.add(*(key for _, _, key in rows))
    Segment.objects.filter(pk__in=[pk for pk, _, _ in rows]).update(key="")
    Log.objects.filter(pk__in={log for _, log, _ in rows}).update(pruned_until=F("last_time"))
    gone = raw_lines.last_pruned_day(Log.objects.all())
    raw_lines.drop(RawPiece.objects.filter(day__lte=gone))
