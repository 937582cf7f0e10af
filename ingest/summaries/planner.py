"""Planning which detail to read for some vhost-days. A plan is a snapshot of the ledger."""

import math
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field, replace
from datetime import date, datetime

from django.utils import timezone

from customers import names
from customers.models import Vhost
from ingest.counting.hits import Setting
from ingest.enrich.rules import Unit
from ingest.files import detail
from ingest.frames.special_keys import SEVERAL
from ingest.ledger import manifest, name_routes
from ingest.models import DetailFile, Portion, Route, SealedDay, VhostDay
from ingest.models.cuts import load_calendars

BATCH_ROWS = 1_200_000  # of usual lines
LINE_BYTES = 400  # of a usual line, at most
ALL_DIFFERENT = 1.6  # how much more memory a row takes if no target repeats
BATCH_UNITS = 5000


@dataclass
class Plan:
    units: list[Unit] = field(default_factory=list)
    routes: set[Route] = field(default_factory=set)
    files: set[DetailFile] = field(default_factory=set)
    logs: list[detail.LogState] = field(default_factory=list)
    unassigned_id: int | None = None
    made: datetime = field(default_factory=timezone.now)
    rows: int = 0
    pruned_units: list[Unit] = field(default_factory=list)  # those that are sealed, or need a file that is pruned
    unmixed: bool = False  # its files hold the hits of just one route, so no hit's name need be read

    @property
    def parts(self) -> int:
        """More than one if it is a single vhost-day that is too large to summarise at once."""
        return 1 + self.rows // BATCH_ROWS if self.rows > 2 * BATCH_ROWS and len(self.units) == 1 else 1

    @property
    def rows_at_once(self) -> int:
        return self.rows // self.parts

    @property
    def setting(self) -> Setting:
        servers = {log.id: log.server for log in self.logs if log.server}
        labels = {log.id: SEVERAL.join(map("=".join, sorted(log.labels.items()))) for log in self.logs if log.labels}
        return Setting(self.units, servers, labels)

    @property
    def vhost_numbers(self) -> dict[int | None, int]:
        return {pk: number for number, pk in enumerate(dict.fromkeys(unit.vhost_id for unit in self.units))}

    def chunks(self) -> Iterator["Plan"]:
        starts = {log.id: log.first_time.timestamp() for log in self.logs if log.first_time}
        files = sorted(self.files, key=lambda file: (min(starts.get(pk, 0) for pk in file.log_ids), file.pk))
        step = max(1, len(files) // self.parts // 2)
        return (replace(self, files=set(files[start : start + step])) for start in range(0, len(files), step))


def plan(days: list[VhostDay], *, bounded: bool = True, narrow: bool = False) -> list[Plan]:
    """Batches of bounded size. Call this under `locks.ledger` or in one snapshot, with the days read in the same.

    Where few columns are read (`narrow`), larger batches fit, and values that recur are worked out less often.
    """
    vhosts = Vhost.objects.in_bulk({day.vhost_id for day in days})
    rules = name_routes.rules_of(vhosts.values())
    days = sorted(days, key=lambda day: (day.day, vhosts[day.vhost_id].name))  # as the detail is laid out
    calendars = load_calendars(vhosts, (day.day for day in days))
    units = [
        Unit(d.vhost_id, vhosts[d.vhost_id].name, d.day, d.generation, rules[d.vhost_id], calendars[d.vhost_id])
        for d in days
    ]
    unassigned_id = next((pk for pk, vhost in vhosts.items() if vhost.name == names.UNASSIGNED), None)
    routes = find_routes(vhosts, unassigned_id)
    plans = list(_batches(units, routes, BATCH_ROWS if bounded else math.inf, narrow))
    states = {log.id: log for log in manifest.log_states(i for p in plans for f in p.files for i in f.log_ids)}
    for batch in plans:
        batch.logs = [states[pk] for pk in {pk for file in batch.files for pk in file.log_ids} & states.keys()]
        batch.unassigned_id = unassigned_id
        if len(batch.routes) == 1:
            portions = Portion.objects.filter(file__in=batch.files)
            batch.unmixed = not portions.exclude(route_ids=[route.pk for route in batch.routes]).exists()
    return plans


def find_routes(vhost_ids: Collection[int], unassigned_id: int | None) -> dict[int | None, list[Route]]:
    """Find the routes that bring hits to each vhost. Give the id of “unassigned” if that is among them."""
    routes = defaultdict(list)
    for route in Route.objects.all() if unassigned_id else Route.objects.filter(vhost__in=vhost_ids):
        for vhost_id in {route.vhost_id, unassigned_id if route.since else None}:
            routes[vhost_id].append(route)
    return routes


def find_pruned_files(plans: list[Plan]) -> set[DetailFile]:
    """Find the files that would have to be restored before these plans can be carried out."""
    return {file for plan in plans for file in plan.files if not file.key}


def _batches(
    units: list[Unit], routes: dict[int | None, list[Route]], most_rows: float, narrow: bool
) -> Iterator[Plan]:
    route_ids = {route.pk for unit in units for route in routes[unit.vhost_id]}
    portions = Portion.objects.filter(day__in={day for unit in units for day in unit.utc_days()})
    files, rows = defaultdict(list), Counter[tuple[int, date]]()
    for portion in portions.perhaps_with(route_ids).prefetch_related("file"):
        for route_id, count in zip(portion.route_ids, portion.rows, strict=True):
            if route_id in route_ids:
                files[route_id, portion.day].append(portion.file)
                rows[route_id, portion.day] += round(count * _weight(portion.file))
    sizes = [
        max((sum(rows[route.pk, day] for route in routes[unit.vhost_id]) for day in unit.utc_days()), default=0)
        for unit in units
    ]
    if narrow:  # one for each of two threads, and unequal, so that they don't both need Python at the same time
        most_rows = min(2.5 * most_rows, max(most_rows, 0.57 * sum(sizes)))
    sealed_days = SealedDay.objects.filter(vhost__in={u.vhost_id for u in units}, day__in={u.day for u in units})
    sealed = set(sealed_days.values_list("vhost", "day"))
    batch, days = Plan(), set[date]()
    swept = (
        0  # `read_hits` reads each of the batch's names on each of its days, whether or not that is one of its units
    )
    for unit, size in zip(units, sizes, strict=True):
        own = routes[unit.vhost_id]
        places = [(route.pk, day) for day in unit.utc_days() for route in own]
        swept += sum(rows[route.pk, unit.day] for route in batch.routes) if unit.day not in days else 0
        days.add(unit.day)
        swept += sum(rows[route.pk, day] for route in own if route not in batch.routes for day in days)
        if batch.units and (max(swept, batch.rows + size) > most_rows or len(batch.units) == BATCH_UNITS):
            yield batch
            batch, days, swept = Plan(), {unit.day}, sum(rows[route.pk, unit.day] for route in own)
        batch.units.append(unit)
        batch.routes.update(own)
        batch.files.update(file for place in places for file in files[place])
        batch.rows += size
        if (unit.vhost_id, unit.day) in sealed or any(not file.key for place in places for file in files[place]):
            batch.pruned_units.append(unit)
    if batch.units:
        yield batch


def _weight(file: DetailFile) -> float:
    return max(1, file.text_bytes // file.rows // LINE_BYTES) * max(1, ALL_DIFFERENT * file.variety)
