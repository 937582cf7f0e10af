"""Recording in the ledger what has been stored. Each function is one transaction."""

import uuid
from datetime import datetime

from django.db import connection
from django.db.models import Q

from ingest import locks
from ingest.batches import erased_rows, event_store
from ingest.batches.batch import REJECTS_KEPT, StoredBatch, StoredPiece, keys_of
from ingest.files import detail
from ingest.formats.base import ACCESS, ERROR
from ingest.formats.errors import event_sites
from ingest.formats.times import LAST
from ingest.gaps import verdicts
from ingest.ledger import erased_files, erased_quotes, manifest, overlaps, tombstones
from ingest.ledger.name_routes import Router
from ingest.models import (
    DetailFile,
    Feed,
    Log,
    Overlap,
    RecentEvent,
    RejectedLine,
    Repeats,
    SeenFile,
    Segment,
    Unlisted,
)

ENDS_KEPT = 100
REJECTS_SHOWN = 5  # of each file, in a load's result


def new_log(**fields: object) -> Log:
    """A log with its id, which its hits need, but no row until they are committed."""
    with connection.cursor() as cursor:
        cursor.execute("SELECT nextval(pg_get_serial_sequence('ingest_log', 'id'))")
        return Log(pk=cursor.fetchone()[0], **fields)


def new_batch() -> str:
    """A name for a batch, whose files are cleared away unless it is committed."""
    name = uuid.uuid4().hex
    Unlisted.add(*keys_of(name))
    return name


def note_place(log: Log, path: str, source_id: int | None) -> None:
    """Record where a log comes from now."""
    with locks.ledger():
        log.refresh_from_db()
        verdicts.reconsider([log])
        log.path, log.source_id = path, source_id
        log.save(update_fields=["path", "source"])
        verdicts.reconsider([log])


def note_copy(log: Log, lines: int) -> None:
    """Record that a file held just the first lines of this log."""
    with locks.ledger():
        log.refresh_from_db()
        log.ends = [*log.ends[-ENDS_KEPT:], lines]
        if log.opened and lines < log.hits:  # the log may hold that copy a second time
            _mark_uncompared(log, log.opened, log.opened)
        log.save(update_fields=["ends", "uncompared_from", "uncompared_until"])


def note_damage(log: Log, damaged: bool) -> None:
    with locks.ledger():
        Log.objects.filter(pk=log.pk).update(damaged=damaged)
        Log.objects.filter(pk=log.pk).reconsider()


def settle(log_ids: list[int]) -> dict[int, int]:
    """Compare what is new with the other logs, and return the `repeats_brought` of these."""
    with overlaps.settled():
        return dict(Log.objects.filter(pk__in=log_ids).values_list("pk", "repeats_brought"))


def forget(logs: list[Log]) -> None:
    """Take logs out of every report. Each stays as a tombstone, so that the same load doesn't bring it back."""
    with locks.ledger():
        rows = Log.objects.filter(pk__in=[log.pk for log in logs])
        rows.update(forgotten=True)
        rows.reconsider()
        SeenFile.objects.filter(head__in=[log.head for log in logs]).update(stamp="")
        verdicts.reconsider(logs)
        for log in logs:
            log.refresh_from_db()
            manifest.touch(log)
    # So that it stays out when the archive is all that is left.
    tombstones.note(tombstones.of_forgotten(logs))


def replace(log: Log) -> None:
    """Make way for a forgotten log's lines to be loaded anew. No file matches it from now on."""
    with locks.ledger():
        row = Log.objects.filter(pk=log.pk)
        row.update(replaced=True)
        row.reconsider()
        SeenFile.objects.filter(head=log.head).update(stamp="")
        Feed.objects.filter(log=log).update(log=None)


def commit(batch: StoredBatch, router: Router) -> None:
    spans = manifest.spans(batch.hits.lazy())
    with locks.ledger():
        Unlisted.keep(*keys_of(batch.name))
        logs = {stored.piece.log.pk: stored.piece.log for stored in batch.pieces}
        logs |= Log.objects.in_bulk(logs)
        rejects = [line for stored in batch.pieces for line in _append(logs[stored.piece.log.pk], stored)]
        if erased := erased_files.scrub_batch(batch, list(logs.values())):
            router.erased, spans = router.erased + erased, manifest.spans(batch.hits.lazy())
        if batch.hits.height:
            size = sum(stored.segment.size for stored in batch.pieces if stored.segment.hits)
            key = detail.key_of(batch.name)
            file = DetailFile.objects.create(key=key, text_bytes=size, **detail.describe(batch.hits))
            manifest.index(file, spans, list(logs.values()), router)
        fields = [field.name for field in Log._meta.fields if not field.primary_key]
        Log.objects.bulk_create(logs.values(), update_conflicts=True, unique_fields=["id"], update_fields=fields)
        Segment.objects.bulk_create(stored.segment for stored in batch.pieces)
        RejectedLine.objects.bulk_create(erased_quotes.allowed_rejects(rejects))
        if of_errors := [log for log in logs.values() if log.kind == ERROR]:
            route_errors(of_errors, router)
            recent = batch.events.drop_nulls("open_at") if batch.event_file else batch.events
            event_store.add(batch.name, [log.pk for log in of_errors], batch.event_file, recent)

    for stored in batch.pieces:
        result, segment, replaced = stored.piece.result, stored.segment, stored.piece.replaces
        result.loaded += segment.hits
        result.rejected += segment.rejected
        result.rejects += stored.rejects[: REJECTS_SHOWN - len(result.rejects)]
        result.count_as_known(replaced.hits if replaced else 0)


def route_errors(logs: list[Log], router: Router) -> None:
    """Events find their vhosts by routes too. `Log.route_ids` stays empty, as it stands for traffic."""
    wanted = {
        name for log in logs if log.kind == ERROR for name in [log.vhost, *([] if log.vhost_outranks else log.sites)]
    }
    if (
        wanted := wanted
        - event_sites.NAMELESS
        - {name for name, end in erased_rows.ends(wanted).items() if end == LAST}
    ):
        router.routes_for(sorted(wanted))


def _turn_into_access_log(log: Log) -> None:
    """A container's log opens with its server's notices, and shows what it is with the first request."""
    RecentEvent.objects.filter(log=log).delete()
    Overlap.objects.filter(Q(first=log) | Q(second=log)).delete()
    Repeats.objects.filter(log=log).delete()
    log.kind, log.sites, log.hits, log.repeated, log.lines_have_vhosts = ACCESS, [], 0, 0, False
    log.first_time = log.last_time = log.opened = log.uncompared_from = log.uncompared_until = None


def _append(log: Log, stored: StoredPiece) -> list[RejectedLine]:
    """Add a segment to its log's totals, and return the rejected lines to keep."""
    piece, segment = stored.piece, stored.segment
    if old := piece.replaces:
        log.size, log.hits, log.rejected = old.start, log.hits - old.hits, log.rejected - old.rejected
        log.rejected_lines.filter(line=old.first_line).delete()
        manifest.touch(log)
        if old.hits and log.last_time:
            _mark_uncompared(log, log.last_time, log.last_time)
        Unlisted.add(*filter(None, [old.key]))
        old.delete()
    if log.size != segment.start:
        raise AssertionError(f"log {log.pk} holds {log.size} bytes, and can't go on at {segment.start}")
    if log.kind == ERROR and not piece.holds_errors:
        _turn_into_access_log(log)
        log.format = str(piece.layout)
    kept = stored.rejects[: max(0, REJECTS_KEPT - log.rejected)]
    log.opened = log.opened or stored.opened
    log.sites = sorted({*log.sites, *stored.sites})
    log.lines_have_vhosts |= stored.have_vhosts
    log.given_format, log.given_zone = piece.given_format, piece.layout.zones.given
    log.headers = piece.headers_after
    log.path = piece.result.path
    log.size += segment.size
    log.hits += segment.hits
    log.rejected += segment.rejected
    if piece.names:
        log.named_lines = segment.first_line + segment.lines - 1
    if stored.times:
        _mark_uncompared(log, *stored.times)
        log.first_time = min(log.first_time or stored.times[0], stored.times[0])
        log.last_time = max(log.last_time or stored.times[1], stored.times[1])
    if stored.covers:
        log.covers_from = min(log.covers_from or stored.covers[0], stored.covers[0])
        log.covers_until = max(log.covers_until or stored.covers[1], stored.covers[1])
    return [RejectedLine(log=log, path=log.path, line=r.line, reason=r.reason, text=r.text) for r in kept]


def _mark_uncompared(log: Log, first: datetime, last: datetime) -> None:
    log.uncompared_from = min(log.uncompared_from or first, first)
    log.uncompared_until = max(log.uncompared_until or last, last)
