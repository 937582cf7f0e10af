"""Reading the hits that a plan names from the detail. This needs no database."""

from bisect import bisect_left
from collections import defaultdict
from zoneinfo import ZoneInfo

import polars as pl
from polars import col

from customers import names
from ingest.enrich.rules import Unit
from ingest.files import detail
from ingest.files.store import Store
from ingest.frames.coded import encode, looked_up, new_table
from ingest.summaries.planner import Plan
from ingest.zones import offsets

SLOTS, SLOT_MICROSECONDS = 288, 300_000_000  # five minutes
_REPETITIVE = ("address", "agent", "method", "protocol", "tls", "cache", "content_type", "timed_page")


def read(store: Store, batch: Plan, facts: list[str], *, coded: bool = False) -> pl.DataFrame:
    """The hits of the plan's units, each with its `unit`, `log` and `slot`."""
    starts, ends = zip(*(unit.span() for unit in batch.units), strict=True)
    in_span = col("time").is_between(offsets.to_moment(min(starts)), offsets.to_moment(max(ends)), closed="left")
    scan = detail.scan(store, sorted(file.key for file in batch.files))
    hits = scan.filter(in_span, batch.unmixed or _perhaps_named(batch))
    ledgers = ["log", "cut_at", *["line"] * any(log.repeats for log in batch.logs), *["vhost"] * (not batch.unmixed)]
    hits = hits.select(*dict.fromkeys([*ledgers, *facts]))
    frame = detail.counted((with_codes(hits, facts) if coded else hits).collect(), batch.logs)
    frame = frame.select("log", *facts, vhost=_vhost_numbers(frame, batch))
    by_zone: dict[ZoneInfo, list[tuple[int, Unit]]] = defaultdict(list)
    for number, unit in enumerate(batch.units):
        by_zone[unit.calendar.zone].append((number, unit))
    return pl.concat(_in_units(frame, zone, units, batch.vhost_numbers) for zone, units in by_zone.items())


def with_codes(scan: pl.LazyFrame, facts: list[str]) -> pl.LazyFrame:
    """The facts that repeat most come as categoricals, which Parquet's own dictionaries make nearly free."""
    return scan.cast({name: new_table() for name in facts if name in _REPETITIVE})


def _perhaps_named(batch: Plan) -> pl.Expr:
    """In terms that a file's statistics can answer."""
    wanted = {route.name for route in batch.routes}
    test = col("vhost").is_in(list(wanted))
    if logs := [log for log in batch.logs if (log.vhost or names.DEFAULT) in wanted]:
        test |= col("vhost").is_null() & col("log").is_in([log.id for log in logs])
    if outranking := [log.id for log in logs if log.vhost_outranks]:
        test |= col("log").is_in(outranking)
    return test


def _vhost_numbers(hits: pl.DataFrame, batch: Plan) -> pl.Series:
    routes, numbers = {route.name: route for route in batch.routes}, batch.vhost_numbers
    if batch.unmixed:
        logged, codes = pl.Series(list(routes)), pl.zeros(hits.height, pl.UInt32, eager=True)
    else:
        logged, codes = encode(hits.select(detail.logged_name(batch.logs, names.DEFAULT)).to_series())
    known = [routes.get(name) for name in logged]
    found = pl.Series([route and numbers.get(route.vhost_id) for route in known], dtype=pl.Int32).gather(codes)
    if not any(route.since for route in batch.routes):
        return found
    since = pl.Series([route and route.since for route in known], dtype=detail.SCHEMA["time"]).gather(codes)
    withheld = pl.when(hits["time"] < since).then(pl.lit(numbers.get(batch.unassigned_id), pl.Int32))
    return pl.select(withheld.otherwise(found)).to_series()


def _in_units(
    hits: pl.DataFrame, zone: ZoneInfo, units: list[tuple[int, Unit]], vhosts: dict[int | None, int]
) -> pl.DataFrame:
    """Keep the hits of these units of one zone, and give each its unit's number and its slot on that zone's clock."""
    if len(own := {vhosts[unit.vhost_id] for _, unit in units}) < len(vhosts):
        hits = hits.filter(col("vhost").is_in(own))

    # Time is cut into stretches, within which no day begins or ends and the offset stays the same.
    spans = [unit.span() for _, unit in units]
    bounds = {instant for span in spans for instant in span}
    changes = {change for span in set(spans) for change in offsets.find_changes(zone, *span)}
    edges = sorted(bounds | changes)
    times = hits["time"].to_physical()
    stretches = pl.Series(edges, dtype=pl.Int64).search_sorted(times, side="right")  # 0 is before the first edge

    numbers = {}
    for (number, unit), (start, end) in zip(units, spans, strict=True):
        for stretch in range(bisect_left(edges, start) + 1, bisect_left(edges, end) + 1):
            numbers[stretch * len(vhosts) + vhosts[unit.vhost_id]] = number
    found = looked_up(stretches.cast(pl.Int64) * len(vhosts) + hits["vhost"], numbers)

    shifts = pl.Series([offsets.find_offset(zone, edge) for edge in [edges[0], *edges]], dtype=pl.Int64)
    clocks = times + (shifts[0] if shifts.n_unique() == 1 else shifts.gather(stretches))
    slots = (clocks // SLOT_MICROSECONDS).cast(pl.Int32) % SLOTS
    hits = hits.drop("vhost").hstack([found.alias("unit"), slots.cast(pl.UInt16).alias("slot")])
    return hits.drop_nulls("unit") if found.has_nulls() else hits
