"""Recording in the ledger what has been stored. Each function is one transaction."""

import uuid
from copy import copy

from django.db import connection

from ingest import checking, detail, locks, manifest, overlaps
from ingest.alignment import MARKED_HIT
from ingest.batch import REJECTS_KEPT, StoredBatch, StoredPiece, keys_of
from ingest.erasure import blanking, quotes, scrubbing, tombstones
from ingest.errorlogs import placing, storing
from ingest.formats.base import ACCESS, ERROR
from ingest.formats.times import LAST
from ingest.models import (
    DetailFile,
    Log,
    Overlap,
    RecentEvent,
    RejectedLine,
    SeenFile,
    Segment,
    Tombstone,
    Unlisted,
)
from ingest.naming import Names
from ingest.results import FileResult
from ingest.routing import Router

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


def adopt(log: Log, names: Names, lines: int, router: Router) -> None:
    """A load that has names matched the first lines of a log."""
    with locks.ledger():
        log.refresh_from_db()
        log.named_lines = max(log.named_lines, lines)
        before = copy(log)
        if names.give(log):
            checking.reconsider([before, log])
            for file in manifest.files_of(log):
                scrubbing.scrub_detail(file, log)
            manifest.reindex(log, router)
            _route_errors([log], router)
            if log.kind == ERROR:
                Tombstone.objects.filter(name=log.vhost).update(scrubbed=False)
        else:
            log.save(update_fields=["named_lines"])
        overlaps.unsettle({log.pk})


def note_copy(log: Log, lines: int) -> None:
    """A file held just the first lines of this log."""
    with locks.ledger():
        Log.objects.filter(pk=log.pk).update(ends=[*log.ends[-ENDS_KEPT:], lines])
        Overlap.objects.filter(host=log, guest=log).update(settled=False)


def note_damage(log: Log, damaged: bool) -> None:
    with locks.ledger():
        Log.objects.filter(pk=log.pk).update(damaged=damaged)
        overlaps.unsettle({log.pk})


def settle(results: dict[int, FileResult]) -> None:
    """Lines that turn out to be in other logs too count as known, in the results of the files that brought them."""
    with locks.ledger():
        repeats = overlaps.settle(blame=set(results))
    for log_id, result in results.items():
        result.count_as_known(repeats[log_id])


def forget(logs: list[Log]) -> None:
    """Take logs out of every report. Each stays as a tombstone, so that the same load doesn't bring it back."""
    with locks.ledger():
        Log.objects.filter(pk__in=[log.pk for log in logs]).update(forgotten=True)
        SeenFile.objects.filter(head__in=[log.head for log in logs]).update(stamp="")
        checking.reconsider(logs)
        for log in logs:
            log.refresh_from_db()
            manifest.touch(log)
    # So that it stays out when the archive is all that is left.
    tombstones.note(tombstones.of_forgotten(logs))


def remove_tombstone(log: Log) -> None:
    """Its hits stay in the detail and its lines in the archive, as no log's."""
    with locks.ledger():
        others = {pk for pair in overlaps.involving({log.pk}).values_list("host", "guest") for pk in pair} - {log.pk}
        SeenFile.objects.filter(head=log.head).update(stamp="")
        log.delete()
        overlaps.unsettle(others)
        overlaps.recount(Log.objects.in_bulk(others))


def commit(batch: StoredBatch, router: Router) -> None:
    spans = manifest.spans(batch.hits.lazy())
    with locks.ledger():
        Unlisted.keep(*keys_of(batch.name))
        logs = {stored.piece.log.pk: stored.piece.log for stored in batch.pieces}
        logs |= Log.objects.in_bulk(logs)
        marks = {pk: (log.mark_time, log.mark) for pk, log in logs.items()}
        rejects = [line for stored in batch.pieces for line in _append(logs[stored.piece.log.pk], stored)]
        if erased := scrubbing.scrub_batch(batch, list(logs.values())):
            router.erased, spans = router.erased + erased, manifest.spans(batch.hits.lazy())
        file = None
        if batch.hits.height:
            size = sum(stored.segment.size for stored in batch.pieces if stored.segment.hits)
            log_ids = sorted(spans["log"].unique())
            file = DetailFile.objects.create(
                key=detail.key_of(batch.name),
                rows=batch.hits.height,
                text_bytes=size,
                variety=detail.variety(batch.hits),
                log_ids=log_ids,
            )
            manifest.index(file, spans, list(logs.values()), router)
        fields = [field.name for field in Log._meta.fields if not field.primary_key]
        Log.objects.bulk_create(logs.values(), update_conflicts=True, unique_fields=["id"], update_fields=fields)
        Segment.objects.bulk_create(stored.segment for stored in batch.pieces)
        RejectedLine.objects.bulk_create(quotes.allowed_rejects(rejects))
        marked = [log for pk, log in logs.items() if (log.mark_time, log.mark) != marks[pk]]
        if file:
            overlaps.notice(batch.hits, file, [log for log in marked if log.kind == ACCESS])
        if of_errors := [log for log in logs.values() if log.kind == ERROR]:
            _route_errors(of_errors, router)
            recent = batch.events.drop_nulls("open_at") if batch.event_file else batch.events
            storing.add(batch.name, [log.pk for log in of_errors], batch.event_file, recent)
            overlaps.notice_events(batch.events, [log for log in marked if log.kind == ERROR])
    for stored in batch.pieces:
        result, segment, replaced = stored.piece.result, stored.segment, stored.piece.replaces
        result.loaded += segment.hits
        result.rejected += segment.rejected
        result.rejects += stored.rejects[: REJECTS_SHOWN - len(result.rejects)]
        result.count_as_known(replaced.hits if replaced else 0)


def _route_errors(logs: list[Log], router: Router) -> None:
    """Events find their vhosts by routes too. `Log.route_ids` stays empty, as it stands for traffic."""
    wanted = {
        name for log in logs if log.kind == ERROR for name in [log.vhost, *([] if log.vhost_outranks else log.sites)]
    }
    if wanted := wanted - placing.NAMELESS - {name for name, end in blanking.ends(wanted).items() if end == LAST}:
        router.routes_for(sorted(wanted))


def _turn_into_access_log(log: Log) -> None:
    """A container's log opens with its server's notices, and shows what it is with the first request."""
    RecentEvent.objects.filter(log=log).delete()
    overlaps.involving({log.pk}).delete()
    log.kind, log.sites, log.hits, log.repeated, log.lines_have_vhosts = ACCESS, [], 0, 0, False
    log.first_time = log.last_time = log.mark_time = None


def _append(log: Log, stored: StoredPiece) -> list[RejectedLine]:
    """Add a segment to its log's totals, and return the rejected lines to keep."""
    piece, segment = stored.piece, stored.segment
    if old := piece.replaces:
        log.size, log.hits, log.rejected = old.start, log.hits - old.hits, log.rejected - old.rejected
        log.rejected_lines.filter(line=old.first_line).delete()
        manifest.touch(log)
        Unlisted.add(*filter(None, [old.key]))
        old.delete()
    if log.size != segment.start:
        raise AssertionError(f"log {log.pk} holds {log.size} bytes, and can't go on at {segment.start}")
    if log.kind == ERROR and not piece.holds_errors:
        _turn_into_access_log(log)
        log.format = str(piece.layout)
    kept = stored.rejects[: max(0, REJECTS_KEPT - log.rejected)]
    if unmarked := stored.marks if piece.holds_errors else stored.marks[: max(0, MARKED_HIT - log.hits)]:
        log.mark_time, log.mark, log.mark_line = unmarked[-1]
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
        log.first_time = min(log.first_time or stored.times[0], stored.times[0])
        log.last_time = max(log.last_time or stored.times[1], stored.times[1])
    if stored.covers:
        log.covers_from = min(log.covers_from or stored.covers[0], stored.covers[0])
        log.covers_until = max(log.covers_until or stored.covers[1], stored.covers[1])
    return [RejectedLine(log=log, path=log.path, line=r.line, reason=r.reason, text=r.text) for r in kept]
