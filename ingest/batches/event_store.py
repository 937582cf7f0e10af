"""The store of events. Few at a time go to a table, and from there in bulk to immutable Parquet files."""

import io
import uuid
from collections.abc import Collection, Iterable
from datetime import datetime, timedelta
from typing import cast

import polars as pl
from django.db import connection
from django.db.models import Q, QuerySet
from django.utils import timezone
from polars import col

from customers import names
from ingest import locks
from ingest.files.store import Store
from ingest.formats.base import ERROR
from ingest.formats.errors.event_rows import SCHEMA
from ingest.models import EventFile, Log, RecentEvent, Unlisted, data_store

FOLDER = "errors"
VERSION = 1
FEWEST_IN_A_FILE = 4000
SMALL_FILE, FEWEST_TO_JOIN = 40_000, 12
OPEN_FOR = timedelta(hours=1)  # so long, an open event stays in the table, where it is cheap to replace
_ARRAYS = ("int", "bigint", "int", "int", "bigint", "timestamptz", "text", "text", "bigint", "text", "text")
_COLUMNS = ", ".join(f'"{name}"' for name in SCHEMA).replace('"log"', "log_id")


def none() -> pl.DataFrame:
    return pl.DataFrame(schema=SCHEMA)


def keys_of(batch: str) -> str:
    """A glob of the keys that one batch writes."""
    return f"{FOLDER}/{batch[:2]}/{batch}-*"


def write(store: Store, batch: str, events: pl.DataFrame) -> EventFile:
    """Returns the file's row, unsaved. With zstd, files are 40% smaller, but a search takes half as long again."""
    key = keys_of(batch).replace("*", f"{uuid.uuid4().hex[:12]}.parquet")
    buffer, metadata = io.BytesIO(), {"daybook_errors": str(VERSION)}
    events.sort("time").write_parquet(buffer, compression="lz4", row_group_size=16_384, metadata=metadata)
    store.write(key, [buffer.getbuffer()])
    return EventFile(
        key=key,
        rows=events.height,
        first_time=cast(datetime, events["time"].min()),
        last_time=cast(datetime, events["time"].max()),
        log_ids=sorted(events["log"].unique()),
    )


def scan(files: Iterable[EventFile]) -> pl.LazyFrame:
    return data_store().scan([file.key for file in files], SCHEMA)


def frame_of(rows: QuerySet[RecentEvent]) -> pl.DataFrame:
    return pl.DataFrame(list(rows.values_list(*SCHEMA)), SCHEMA, orient="row")


def current(sizes: dict[int, int]) -> pl.Expr:
    """Drops the open events that were filed away, and whose logs have grown after all."""
    log = pl.when(col("open_at").is_not_null()).then("log")
    return col("open_at").eq_missing(log.replace_strict(sizes, default=None, return_dtype=pl.Int64))


def of_log(log: Log) -> pl.LazyFrame:
    filed = scan(EventFile.objects.filter(log_ids__contains=[log.pk]))
    filed = filed.filter(col("log") == log.pk, current({log.pk: log.size}))
    return pl.concat([filed, frame_of(RecentEvent.objects.filter(log=log)).lazy()])


def at(instants: Collection[datetime]) -> pl.LazyFrame:
    """All the events at these instants, and perhaps others."""
    files = EventFile.objects.filter(first_time__lte=max(instants), last_time__gte=min(instants))
    holding = [file for file in files if any(file.first_time <= instant <= file.last_time for instant in instants)]
    return pl.concat([scan(holding), frame_of(RecentEvent.objects.filter(time__in=instants)).lazy()])


def add(batch: str, log_ids: list[int], file: EventFile | None, recent: pl.DataFrame) -> None:
    """The events of a batch, in place of those that were open in its logs. Call it under `locks.ledger`."""
    RecentEvent.objects.filter(log__in=log_ids, open_at__isnull=False).delete()
    if file:
        file.save()
    insert(recent)
    _file_away(batch)


def insert(recent: pl.DataFrame) -> None:
    arrays = ", ".join(f"%s::{kind}[]" for kind in _ARRAYS)
    with connection.cursor() as cursor:
        values = [column.to_list() for column in recent]
        cursor.execute(f"INSERT INTO ingest_recentevent ({_COLUMNS}) SELECT * FROM unnest({arrays})", values)


def _file_away(batch: str) -> None:
    """Move the table's events to a file once there are enough, and join small files."""
    rows = RecentEvent.objects.filter(Q(open_at=None) | Q(time__lt=timezone.now() - OPEN_FOR))
    if rows.count() < FEWEST_IN_A_FILE:
        return
    small = list(EventFile.objects.filter(rows__lt=SMALL_FILE).order_by("last_time")[:FEWEST_TO_JOIN])
    ids = list(rows.values_list("pk", flat=True))
    moved = RecentEvent.objects.filter(pk__in=ids)
    _replace(batch, [], frame_of(moved))
    moved.delete()
    if len(small) == FEWEST_TO_JOIN:
        _replace(batch, small, scan(small).collect())


def older_than(limit: datetime) -> int:
    filed = scan(EventFile.objects.filter(first_time__lt=limit)).filter(col("time") < limit)
    return int(filed.select(pl.len()).collect().item()) + RecentEvent.objects.filter(time__lt=limit).count()


def prune(limit: datetime) -> None:
    RecentEvent.objects.filter(time__lt=limit).delete()
    for pk in EventFile.objects.filter(first_time__lt=limit).values_list("pk", flat=True):
        Unlisted.add(keys_of(batch := uuid.uuid4().hex))
        with locks.ledger():
            old = list(EventFile.objects.filter(pk=pk))
            _replace(batch, old, scan(old).filter(col("time") >= limit).collect())
            Unlisted.keep(keys_of(batch))


def change_site(log_id: int, lines: Collection[int], site: str) -> None:
    """Give another site to the events of a log that begin at these lines. Erased ones stay erased."""
    chosen = (col("log") == log_id) & col("line").is_in(list(lines)) & (col("site") != names.ERASED)
    changed = pl.when(chosen).then(pl.lit(site)).otherwise("site")
    Unlisted.add(keys_of(batch := uuid.uuid4().hex))
    with locks.ledger():
        RecentEvent.objects.filter(log=log_id, line__in=lines).exclude(site=names.ERASED).update(site=site)
        for file in EventFile.objects.filter(log_ids__contains=[log_id]):
            if scan([file]).filter(chosen).select(pl.len()).collect().item():
                _replace(batch, [file], scan([file]).with_columns(site=changed).collect())
        Unlisted.keep(keys_of(batch))


def _replace(batch: str, old: list[EventFile], events: pl.DataFrame) -> None:
    """The events of logs that have left the ledger go too. The old files stay a while, for those reading them."""
    sizes = dict(Log.objects.filter(pk__in=events["log"].unique().to_list(), kind=ERROR).values_list("pk", "size"))
    if (events := events.filter(col("log").is_in(list(sizes)), current(sizes))).height:
        write(data_store(), batch, events).save()
    EventFile.objects.filter(pk__in=[file.pk for file in old]).delete()
    Unlisted.add(*(file.key for file in old))
