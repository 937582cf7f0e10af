"""Writing again, without what is erased, the stored files that hold it. The old ones go after their grace period."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import polars as pl
from django.db.models import DateTimeField, Q, QuerySet, Value
from django.db.models.functions import Greatest
from polars import col

from customers import names
from ingest import locks
from ingest.batches import erased_rows, event_store
from ingest.batches.batch import StoredBatch
from ingest.days import staleness
from ingest.files import detail
from ingest.formats.base import ERROR
from ingest.ledger import erased_quotes
from ingest.models import DetailFile, EventFile, Log, Portion, RecentEvent, Route, Tombstone, Unlisted, data_store

ERASED_ROUTE = 0  # under which the manifest lists the hits that were erased as they were loaded


def scrub() -> int:
    """All that has been erased since the last call. Says for how many names."""
    with locks.held(locks.Job.SCRUB):
        if not (stones := list(Tombstone.objects.filter(scrubbed=False))):
            return 0
        route_ids = [pk for stone in stones for pk in stone.route_ids]
        again = list(Route.objects.filter(name__in=[stone.name for stone in stones]).values_list("pk", flat=True))

        def rewrite(file: DetailFile) -> None:
            if scrub_detail(file):
                staleness.make_days_stale(again, file.portions.all())

        _each_in_turn(DetailFile.objects.filter(portions__route_ids__overlap=route_ids), rewrite)
        _scrub_events()
        with locks.ledger():
            # A day that is only partly erased gets the rest of its summary back.
            for stone in stones:
                if stone.since:
                    staleness.make_days_stale(stone.route_ids, Portion.objects.between(stone.since, stone.until))
            # Loads that ran during the erasure, or gave a log an erased name since, may have left quotes.
            erased_quotes.drop_everywhere(_logs_holding([stone for stone in stones if not stone.since]))
        return Tombstone.objects.filter(pk__in=[stone.pk for stone in stones]).update(scrubbed=True)


def _logs_holding(stones: list[Tombstone]) -> QuerySet[Log]:
    erased_names = [stone.name for stone in stones]
    route_ids = [ERASED_ROUTE, *(pk for stone in stones for pk in stone.route_ids)]
    return Log.objects.filter(
        Q(route_ids__overlap=route_ids) | Q(vhost__in=erased_names) | Q(sites__overlap=erased_names)
    )


def scrub_detail(file: DetailFile, changed: Log | None = None) -> bool:
    """Call this under `locks.ledger`. `changed` is one of its logs, with names that are not saved yet."""
    if not (file.key and Tombstone.objects.exists()):
        return False
    logs = Log.objects.in_bulk(file.log_ids) | ({changed.pk: changed} if changed else {})
    if (hits := erased_rows.of_hits(detail.scan(data_store(), [file.key]).collect(), logs.values())) is None:
        return False
    Unlisted.add(file.key)
    file.key = detail.key_after(file.key)
    detail.write(data_store(), file.key, hits)
    file.save(update_fields=["key"])
    erased_in = set(hits.filter(vhost=names.ERASED)["log"].unique())
    erased_quotes.drop_from_logs(log for log in logs.values() if log.pk in erased_in)
    return True


def scrub_batch(batch: StoredBatch, logs: list[Log]) -> int:
    """Before it is committed, so its files are simply written over. Says how many hits were erased."""
    erased_quotes.hide_if_erased(logs)
    if (events := erased_rows.of_events(batch.events, logs)) is not None:
        _note_new_lines(batch.events["site"].filter(events["site"] == names.ERASED), events, "site", logs)
        batch.events = events
        if batch.event_file:
            data_store().remove(batch.event_file.key)
            batch.event_file = event_store.write(data_store(), batch.name, events.filter(col("open_at").is_null()))
    if (hits := erased_rows.of_hits(batch.hits, logs)) is None:
        return 0
    _note_new_lines(batch.hits["vhost"].filter(hits["vhost"] == names.ERASED), hits, "vhost", logs)
    batch.hits = hits
    detail.write(data_store(), detail.key_of(batch.name), hits)
    return hits.filter(vhost=names.ERASED).height


def _note_new_lines(logged: pl.Series, rows: pl.DataFrame, name_column: str, logs: list[Log]) -> None:
    """Lines of erased names have just been archived. Their logs may quote nothing, and the tombstones say how long."""
    log_ids = set(rows.filter(col(name_column) == names.ERASED)["log"].unique())
    holding = [log for log in logs if log.pk in log_ids]
    for log in holding:
        erased_quotes.hide(log)
    last_line = max((log.last_time for log in holding if log.last_time), default=None)
    erased_names = {*logged.unique().drop_nulls(), *(log.vhost or names.DEFAULT for log in holding)}
    stones = Tombstone.objects.filter(name__in=erased_rows.tombstone_names(erased_names))
    stones.update(last_line=Greatest("last_line", Value(last_line, DateTimeField())))


def _scrub_events() -> None:
    """The table goes first, as its events move on into files."""
    logs = Log.objects.filter(kind=ERROR)
    with locks.ledger():
        own = list(logs.filter(pk__in=RecentEvent.objects.values("log")))
        if (events := erased_rows.of_events(event_store.frame_of(RecentEvent.objects.all()), own)) is not None:
            RecentEvent.objects.all().delete()
            event_store.insert(events)

    def rewrite(file: EventFile) -> None:
        own = list(logs.filter(pk__in=file.log_ids))
        if (events := erased_rows.of_events(event_store.scan([file]).collect(), own)) is not None:
            Unlisted.add(file.key)
            batch = Path(detail.key_after(file.key)).stem
            data_store().remove(event_store.keys_of(batch))  # what an earlier try left
            EventFile.objects.filter(pk=file.pk).update(key=event_store.write(data_store(), batch, events).key)

    _each_in_turn(EventFile.objects.all(), rewrite)


def _each_in_turn(files: QuerySet, rewrite: Callable[[Any], None]) -> None:
    """Each has the ledger to itself. One that is joined to others meanwhile comes back under a higher id."""
    last = 0
    while True:
        with locks.ledger():
            if not (file := files.filter(pk__gt=last).order_by("pk").first()):
                return
            rewrite(file)
        last = file.pk
