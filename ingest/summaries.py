"""Rebuilding stale vhost-days from their detail, and replacing their summaries."""

import io
import struct
from collections import deque
from collections.abc import Callable, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from datetime import date

from django.db import connection
from django.db.models import Model, Q

from ingest import labelling, locks, overlaps, packing, planning, restoring, routing, signals
from ingest.dimensions import LOGGED, MAX_KEYS, STORED
from ingest.keys import OTHER
from ingest.models import STALE, DailyList, DailySummary, Installation, VhostDay, data_store
from ingest.planning import Plan
from ingest.spilling import summarise_bounded
from ingest.summariser import TOTALS, Wanted

THREADS = 2  # one computes in Polars while the other is in Python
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


def summarise_stale(only: Q | None = None, progress: Callable[[int, int], None] | None = None) -> Done:
    """Rebuild the stale vhost-days. Those that grow stale meanwhile wait for the next call."""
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
        return summarise_stale(only, progress)
    id_key, done = bytes(Installation.get().id_key), Done()
    with ThreadPoolExecutor(THREADS) as pool:
        running: deque[Future[Rebuilt]] = deque()
        while plans or running:
            while plans and len(running) <= THREADS:
                running.append(pool.submit(rebuild, plans.popleft(), id_key))
            rebuilt = running.popleft().result()
            commit(rebuilt)
            done.days += len(rebuilt.plan.units)
            done.cut_lists += rebuilt.cut_lists
            done.rejected_measures += rebuilt.rejected_measures
            if progress:
                progress(done.days, len(days))
    return done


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
            """UPDATE ingest_vhostday d SET summarised = new.generation, changed = clock_timestamp(), frozen = false,
                   stale_since = %s
               FROM unnest(%s::bigint[], %s::date[], %s::bigint[])
                   WITH ORDINALITY new(vhost_id, day, generation, n)
               WHERE (d.vhost_id, d.day) = (new.vhost_id, new.day) AND d.summarised < new.generation
               RETURNING n - 1""",
            [
                rebuilt.plan.made,
                [u.vhost_id for u in units],
                [u.day.isoformat() for u in units],
                [u.generation for u in units],
            ],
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
