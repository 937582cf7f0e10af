"""Rebuilding stale vhost-days from their detail, and replacing their summaries."""

import io
import struct
import time
import uuid
from collections import deque
from collections.abc import Callable, Iterable
from concurrent import futures
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, replace
from datetime import date

import polars as pl
from django.db import connection
from django.db.models import Model, Q

from ingest import labelling, locks, overlaps, packing, planning, restoring, routing, signals
from ingest.dimensions import LOGGED, MAX_KEYS, STORED
from ingest.keys import OTHER
from ingest.models import STALE, DailyList, DailySummary, Installation, VhostDay, data_store
from ingest.planning import Plan
from ingest.rules import Unit
from ingest.spilling import summarise_bounded
from ingest.summariser import TOTALS, Wanted

THREADS = min(2, pl.thread_pool_size())  # one computes in Polars while the other is in Python
# Of some units, the days whose summaries are older.
_BEHIND = """FROM unnest(%s::bigint[], %s::date[], %s::bigint[]) WITH ORDINALITY new(vhost_id, day, generation, n)
    WHERE (d.vhost_id, d.day) = (new.vhost_id, new.day) AND d.summarised < new.generation"""
_POSTGRES_EPOCH = date(2000, 1, 1)
Row = tuple[int | str | bytes | date, ...]


@dataclass
class Rebuilt:
    """Table rows, by unit."""

    plan: Plan
    summaries: dict[int, Row]
    lists: list[tuple[int, Row]]
    cut_lists: int
    rejected_measures: int


@dataclass
class Done:
    days: int = 0
    cut_lists: int = 0
    rejected_measures: int = 0

    def hints(self) -> list[str]:
        text = (
            f"A list keeps {MAX_KEYS:,} rows for each vhost and day. In {self.cut_lists:,} of them the rarest are "
            f"added up as “{OTHER}”. Totals stay exact, and a rewrite rule can gather such paths."
        )
        rejected = f"Bad measures that were rejected from these days' beacons: {self.rejected_measures:,}."
        return [text] * bool(self.cut_lists) + [rejected] * bool(self.rejected_measures)


def summarise_stale(
    only: Q | None = None, progress: Callable[[int, int], None] | None = None, *, wait: bool = True
) -> Done:
    """Rebuild the stale vhost-days. Those that grow stale meanwhile wait for the next call.

    Any number of processes share the work, a batch at a time. With `wait`, this returns when theirs are done too.
    """
    routing.reconcile()
    labelling.reconcile()
    with locks.ledger():
        overlaps.settle()
        days = list(VhostDay.objects.filter(STALE, only or Q()))
        if not days:
            return Done()
        plans = deque(planning.plan(days))
    if any(plan.pruned_units for plan in plans):
        restoring.restore({file for plan in plans for file in plan.files})
        _freeze_pruned(only or Q())
        return summarise_stale(only, progress, wait=wait)
    id_key, done, claim = bytes(Installation.get().id_key), Done(), f"claim {uuid.uuid4()}"
    with locks.held(claim), ThreadPoolExecutor(THREADS) as pool:
        running: set[Future[Rebuilt]] = set()
        others: list[Plan] = []
        finished: set[Future[Rebuilt]] = set()
        while plans or running or finished or (wait and others):
            if not (plans or running or finished):
                time.sleep(0.1)
                plans, others = deque(others), []
            while plans and len(running) < THREADS:
                ours, theirs = _claimed(plans.popleft(), locks.key(claim))
                running |= {pool.submit(rebuild, ours, id_key)} if ours.units else set()
                others += [theirs] * bool(theirs.units)
            for rebuilt in map(Future.result, finished):
                commit(rebuilt)
                done.days += len(rebuilt.plan.units)
                done.cut_lists += rebuilt.cut_lists
                done.rejected_measures += rebuilt.rejected_measures
            while True:
                if progress:
                    progress(done.days, len(days))
                finished, running = futures.wait(running, 1, futures.FIRST_COMPLETED)
                if finished or not running:
                    break
    return done


def _claimed(plan: Plan, claim: int) -> tuple[Plan, Plan]:
    """The plan's days that are ours to do from now on, and those that a living process is at. The rest are done."""
    with locks.ledger(), connection.cursor() as cursor:
        cursor.execute(
            f"""UPDATE ingest_vhostday d
                SET claim = CASE WHEN pg_try_advisory_xact_lock_shared(d.claim) IS false THEN d.claim ELSE %s END
                {_BEHIND} RETURNING n - 1, d.claim""",
            [claim, *_columns(plan.units)],
        )
        rows = sorted(cursor.fetchall())
    ours, theirs = ([plan.units[n] for n, holder in rows if (holder == claim) == own] for own in (True, False))
    return replace(plan, units=ours), replace(plan, units=theirs)


def _columns(units: list[Unit]) -> list[list]:
    return [[u.vhost_id for u in units], [u.day.isoformat() for u in units], [u.generation for u in units]]


def _freeze_pruned(only: Q) -> None:
    """Without all of a day's detail, its summary stays as it is, and says so."""
    with locks.ledger():
        for plan in planning.plan(list(VhostDay.objects.filter(STALE, only))):
            for unit in plan.pruned_units:
                VhostDay.objects.filter(vhost=unit.vhost_id, day=unit.day).update(
                    summarised=unit.generation, frozen=True
                )


def rebuild(plan: Plan, id_key: bytes) -> Rebuilt:
    units, made = plan.units, summarise_bounded(data_store(), plan, Wanted(id_key=id_key))
    visitors, hosts = dict(packing.pack_ids(made.visitor_ids)), dict(packing.pack_ids(made.host_ids))
    summaries: dict[int, Row] = {}
    for n, *measures in made.totals.select("unit", *TOTALS).iter_rows():
        ids = visitors.get(n, b""), hosts[n]
        summaries[n] = (units[n].vhost_id, units[n].day, *measures, *(len(each) // 8 for each in ids), *ids)
    lists: list[tuple[int, Row]] = [
        (n, (units[n].vhost_id, name, units[n].day, packed))
        for name, rows in made.lists.items()
        for n, packed in packing.pack_lists(name, rows)
    ]
    cut = sum(int((rows["key"] == OTHER).sum()) for rows in made.lists.values())
    return Rebuilt(plan, summaries, lists, cut, int(made.lists[LOGGED].filter(key=signals.REJECTED)["requests"].sum()))


def commit(rebuilt: Rebuilt) -> None:
    """A summary replaces only an older one. If its generation moved meanwhile, the day stays stale."""
    units = rebuilt.plan.units
    with locks.ledger(), connection.cursor() as cursor:
        cursor.execute(
            f"""UPDATE ingest_vhostday d SET summarised = new.generation, changed = clock_timestamp(), frozen = false,
                    stale_since = %s, claim = NULL
                {_BEHIND} RETURNING n - 1""",
            [rebuilt.plan.made, *_columns(units)],
        )
        fresh = {n for (n,) in cursor.fetchall()}
        days = [[units[n].vhost_id for n in fresh], [units[n].day.isoformat() for n in fresh]]
        among = "(vhost_id, day) IN (SELECT * FROM unnest(%s::bigint[], %s::date[]))"
        cursor.execute(f"DELETE FROM ingest_dailysummary WHERE {among}", days)
        cursor.execute(f"DELETE FROM ingest_dailylist WHERE {among} AND dimension = ANY(%s)", [*days, STORED])
        _copy(DailySummary, (row for n, row in rebuilt.summaries.items() if n in fresh))
        _copy(DailyList, (row for n, row in rebuilt.lists if n in fresh))


def _copy(model: type[Model], rows: Iterable[Row]) -> None:
    """COPY in Postgres' binary format, which needs no escaping. Rows follow the model's field order."""
    columns = [str(field.column) for field in model._meta.concrete_fields]
    parts = [b"PGCOPY\n\xff\r\n\0" + bytes(8)]
    for row in rows:
        parts.append(struct.pack(">h", len(row)))
        for value in map(_binary, row):
            parts += [struct.pack(">i", len(value)), value]
    parts.append(struct.pack(">h", -1))
    with connection.cursor() as cursor, connection.wrap_database_errors:
        command = f"COPY {model._meta.db_table} ({', '.join(columns)}) FROM STDIN (FORMAT binary)"
        cursor.copy_expert(command, io.BytesIO(b"".join(parts)), 1 << 20)


def _binary(value: int | str | bytes | date) -> bytes:
    if isinstance(value, int):
        return struct.pack(">q", value)
    if isinstance(value, date):
        return struct.pack(">i", (value - _POSTGRES_EPOCH).days)
    return value.encode() if isinstance(value, str) else value
