"""Deleting raw logs, detail and error events that are older than the operator keeps. Summaries and the ledger stay."""

from collections import Counter
from datetime import UTC, date, datetime, time, timedelta

import polars as pl
from django.conf import settings
from django.db.models import Exists, F, OuterRef, QuerySet
from django.utils import timezone

from ingest import locks
from ingest.batches import event_store
from ingest.collect import archive_copy
from ingest.files import detail
from ingest.ledger import manifest, overlaps
from ingest.models import STALE, DetailFile, Log, Portion, RawPiece, Segment, Unlisted, VhostDay, data_store
from ingest.summaries import raw_lines

STAYS_RESTORED = timedelta(1)
MOST_DAYS = 36_500  # a setting far above this would reach back before the year 1


def prune(*, dry_run: bool = False) -> Counter[str]:
    """Prune all that is too old, and return how much there is of each kind. The files leave the disk a day later."""
    counts = Counter[str]()

    limit = _limit("detail")
    if limit:
        files = _find_old_detail(limit)
        if dry_run:
            counts["detail files pruned"] = files.count()
        else:
            counts["detail files pruned"] = sum(_prune_detail(file) for file in files)

    limit = _limit("raw")
    if limit:
        with locks.ledger():
            segments = _find_old_segments(limit)
            counts["archive files pruned"] = segments.count()
            if not dry_run:
                _prune_raw(segments)

    days = days_of_errors()
    if days:
        start = _to_midnight(_count_back(days) - timedelta(1))
        events = event_store.count_older_than(start)
        if events:
            counts["error events pruned"] = events
            if not dry_run:
                event_store.prune(start)
    return counts


def days_of_errors() -> int:
    """Return for how many days events are kept, or 0 for ever. They are detail and raw text, so both limits apply."""
    limits = [days for days in (settings.KEEP_DAYS["raw"], settings.KEEP_DAYS["detail"]) if days]
    return min(limits, default=0)


def _limit(kind: str) -> date | None:
    """Return the first day in UTC of which "raw" or "detail" is kept, or None if all is."""
    days = settings.KEEP_DAYS[kind]
    if not days:
        return None
    first_kept = _count_back(days)
    first_stale = VhostDay.objects.filter(STALE).order_by("day").values_list("day", flat=True).first()
    if first_stale:  # what a stale day may still need stays too
        first_kept = min(first_kept, first_stale)
    return first_kept - timedelta(1)  # a vhost's day may begin on the day before in UTC


def _count_back(days: int) -> date:
    return timezone.localdate() - timedelta(min(days, MOST_DAYS))


def _to_midnight(day: date) -> datetime:
    return datetime.combine(day, time.min, UTC)


def _find_old_segments(limit: date) -> QuerySet[Segment]:
    """Find the archived segments of the logs that ended before a day. A log that awaits its backup is spared."""
    segments = Segment.objects.filter(log__last_time__lt=_to_midnight(limit)).exclude(key="")
    if archive_copy.is_copied():
        segments = segments.exclude(log__segments__copied=False)
    return segments


def _find_old_detail(limit: date) -> QuerySet[DetailFile]:
    """Find the files whose hits are all from before a day, unless they have just been restored."""
    newer = Portion.objects.filter(file=OuterRef("pk"), day__gte=limit)
    files = DetailFile.objects.exclude(key="").exclude(restored__gt=timezone.now() - STAYS_RESTORED)
    return files.filter(~Exists(newer))


def _prune_detail(file: DetailFile) -> bool:
    """Let a detail file go, and record from which lines it can be made again. Return False if it must stay."""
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
    """Let the segments' archive files go, and with them the split lines of their days."""
    rows = list(segments.values_list("pk", "log", "key"))
    if not rows:
        return
    Unlisted.add(*(key for _pk, _log_id, key in rows))
    Segment.objects.filter(pk__in=[pk for pk, _log_id, _key in rows]).update(key="")
    Log.objects.filter(pk__in={log_id for _pk, log_id, _key in rows}).update(pruned_until=F("last_time"))
    last_day_gone = raw_lines.last_pruned_day(Log.objects.all())
    raw_lines.drop(RawPiece.objects.filter(day__lte=last_day_gone))
