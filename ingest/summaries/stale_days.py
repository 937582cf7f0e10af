"""Rebuilding stale vhost-days from their detail, and replacing their summaries."""

import io
import struct
import time
from collections import defaultdict
from collections.abc import Callable, Iterable
from concurrent import futures
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, replace
from datetime import date

import polars as pl
from django.db import connection
from django.db.models import Model, Q

from ingest import locks
from ingest.batches import reparse
from ingest.counting import beacons_and_events, packing
from ingest.counting.dimensions import LOGGED, MAX_KEYS, STORED
from ingest.counting.summariser import TOTALS, Wanted
from ingest.enrich.rules import Unit
from ingest.frames.special_keys import OTHER
from ingest.ledger import log_labels, name_routes, overlaps
from ingest.models import STALE, DailyList, DailySummary, Installation, VhostDay, data_store
from ingest.summaries import planner, zone_changes
from ingest.summaries.large_days import summarise_bounded
from ingest.summaries.planner import Plan

THREADS = min(2, pl.thread_pool_size())  # one computes in Polars while the other is in Python
# Of some units, the days whose summaries are older.
_BEHIND = """FROM unnest(%s::bigint[], %s::date[], %s::bigint[]) WITH ORDINALITY new(vhost_id, day, generation, n)
    WHERE (d.vhost_id, d.day) = (new.vhost_id, new.day) AND d.summarised < new.generation"""
_POSTGRES_EPOCH = date(2000, 1, 1)


@dataclass
class Rebuilt:
    """Table rows, by unit."""

    plan: Plan
    summaries: dict[int, bytes]
    lists: dict[int, list[bytes]]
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
    name_routes.reconcile()
    zone_changes.reconcile()
    log_labels.reconcile()
    with overlaps.settled():
        days = list(VhostDay.objects.filter(STALE, only or Q()))
        if not days:
            return Done()
        plans = planner.plan(days)
    if any(plan.pruned_units for plan in plans):
        reparse.restore({file for plan in plans for file in plan.files})
        _freeze_pruned(only or Q())
        return summarise_stale(only, progress, wait=wait)
    id_key, done, claim = bytes(Installation.get().id_key), Done(), locks.of_new_claim()
    with locks.held(claim), ThreadPoolExecutor(THREADS) as pool:
        running: dict[Future[Rebuilt], int] = {}  # and the rows that each holds
        others: list[Plan] = []
        while plans or running or (wait and others):
            if not (plans or running):
                time.sleep(0.1)
                plans, others = others, []
            finished = futures.wait(running, 1, futures.FIRST_COMPLETED).done
            running = {future: rows for future, rows in running.items() if future not in finished}
            while len(running) < THREADS and (plan := _take_fitting(plans, sum(running.values()))):
                ours, theirs = _claimed(plan, locks.key(claim))
                running |= {pool.submit(rebuild, ours, id_key): ours.rows_at_once} if ours.units else {}
                others += [theirs] * bool(theirs.units)
            for rebuilt in map(Future.result, finished):
                commit(rebuilt)
                done.days += len(rebuilt.plan.units)
                done.cut_lists += rebuilt.cut_lists
                done.rejected_measures += rebuilt.rejected_measures
            if progress:
                progress(done.days, len(days))
    return done


def _take_fitting(plans: list[Plan], rows_held: int) -> Plan | None:
    fits = (not rows_held or rows_held + plan.rows_at_once <= 2 * planner.BATCH_ROWS for plan in plans)
    return next((plans.pop(number) for number, fitting in enumerate(fits) if fitting), None)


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
        for plan in planner.plan(list(VhostDay.objects.filter(STALE, only))):
            for unit in plan.pruned_units:
                VhostDay.objects.filter(vhost=unit.vhost_id, day=unit.day).update(
                    summarised=unit.generation, frozen=True, only_zone_missed=False
                )


def rebuild(plan: Plan, id_key: bytes) -> Rebuilt:
    units, made = plan.units, summarise_bounded(data_store(), plan, Wanted(id_key=id_key))
    visitors, hosts = dict(packing.pack_ids(made.visitor_ids)), dict(packing.pack_ids(made.host_ids))
    vhosts, days = [_field(unit.vhost_id) for unit in units], [_field(unit.day) for unit in units]
    summaries, lists = {}, defaultdict(list)
    for n, *totals in made.totals.select("unit", *TOTALS).iter_rows():
        ids = visitors.get(n, b""), hosts[n]
        sums = [
            _numeric(total) if name == "bytes" else _field(total) for name, total in zip(TOTALS, totals, strict=True)
        ]
        counts = [_field(len(each) // 8) for each in ids]
        summaries[n] = _row(vhosts[n], days[n], *sums, *counts, *map(_field, ids))
    for name, rows in sorted(made.lists.items()):
        dimension = _field(name.encode())
        for n, packed in packing.pack_lists(name, rows):
            lists[n].append(_row(vhosts[n], dimension, days[n], len(packed).to_bytes(4) + packed))
    cut = sum(int((rows["key"] == OTHER).sum()) for rows in made.lists.values())
    return Rebuilt(
        plan, summaries, lists, cut, int(made.lists[LOGGED].filter(key=beacons_and_events.REJECTED)["requests"].sum())
    )


def commit(rebuilt: Rebuilt) -> None:
    """A summary replaces only an older one. If its generation moved meanwhile, the day stays stale."""
    units = rebuilt.plan.units
    with locks.ledger(), connection.cursor() as cursor:
        cursor.execute(
            f"SELECT n - 1 {_BEHIND.replace('FROM', 'FROM ingest_vhostday d,')} AND summarised > 0", _columns(units)
        )
        replaced = {n for (n,) in cursor.fetchall()}
        cursor.execute(
            f"""UPDATE ingest_vhostday d SET summarised = new.generation, changed = clock_timestamp(), frozen = false,
                    only_zone_missed = false, stale_since = %s, claim = NULL
                {_BEHIND} RETURNING n - 1""",
            [rebuilt.plan.made, *_columns(units)],
        )
        fresh = {n for (n,) in cursor.fetchall()}
        days = _columns([units[n] for n in fresh & replaced])[:2]
        among = "(vhost_id, day) IN (SELECT * FROM unnest(%s::bigint[], %s::date[]))"
        cursor.execute(f"DELETE FROM ingest_dailysummary WHERE {among}", days)
        cursor.execute(f"DELETE FROM ingest_dailylist WHERE {among} AND dimension = ANY(%s)", [*days, STORED])
        months = {(units[n].vhost_id, units[n].day.replace(day=1)) for n in fresh}
        cursor.execute(f"DELETE FROM ingest_monthlylist WHERE {among}", [[m[n] for m in months] for n in (0, 1)])
        _copy(DailySummary, (row for n, row in rebuilt.summaries.items() if n in fresh))
        _copy(DailyList, (row for n in sorted(fresh) for row in rebuilt.lists.get(n, [])))


def _copy(model: type[Model], rows: Iterable[bytes]) -> None:
    """COPY in Postgres' binary format, which needs no escaping. Rows follow the model's field order."""
    columns = [str(field.column) for field in model._meta.concrete_fields]
    data = b"".join([b"PGCOPY\n\xff\r\n\0" + bytes(8), *rows, struct.pack(">h", -1)])
    with connection.cursor() as cursor, connection.wrap_database_errors:
        command = f"COPY {model._meta.db_table} ({', '.join(columns)}) FROM STDIN (FORMAT binary)"
        cursor.copy_expert(command, io.BytesIO(data), 1 << 20)


def _row(*fields: bytes) -> bytes:
    return b"".join([len(fields).to_bytes(2), *fields])


def _numeric(value: int) -> bytes:
    """Encode a whole number from 0 up as a `numeric`: its digits to the base 10,000, after a header of four numbers."""
    digits: list[int] = []
    while value or not digits:
        value, digit = divmod(value, 10_000)
        digits.insert(0, digit)
    weight, sign, decimals = len(digits) - 1, 0, 0
    return _field(struct.pack(f">{4 + len(digits)}h", len(digits), weight, sign, decimals, *digits))


def _field(value: int | bytes | date) -> bytes:
    if isinstance(value, date):
        return struct.pack(">ii", 4, (value - _POSTGRES_EPOCH).days)
    return struct.pack(">iq", 8, value) if isinstance(value, int) else len(value).to_bytes(4) + value
