"""Finding the lines that two logs share because files were joined, so that they count once.

A shared line belongs to the log that begins nearest before it, and is a repeat in the others. The verdict
follows from the logs alone, so it doesn't depend on the order in which they arrived.
Call these under `locks.ledger`.
"""

from collections import Counter, defaultdict
from dataclasses import asdict
from functools import cache

import polars as pl
from django.db.models import Q
from polars import col

from ingest import alignment, detail, manifest
from ingest.alignment import Alignment
from ingest.matching import Names
from ingest.models import DetailFile, Log, Overlap, data_store
from ingest.routing import Router


def update(hits: pl.DataFrame, file: DetailFile, opened: list[Log], router: Router) -> Counter[int]:
    """Take in a new detail file. Returns how many more of each of its logs' hits were counted already."""
    times = hits["time"]
    guests = Log.objects.filter(opens_at__range=(times.min(), times.max()))
    pairs = _sightings(hits.lazy(), list(guests.only("opens_at", "opens_with")))
    if opened:
        days = {log.opens_at.date() for log in opened if log.opens_at}
        older = DetailFile.objects.filter(portions__day__in=days).exclude(pk=file.pk).distinct()
        pairs |= _sightings(detail.scan(data_store(), older.values_list("key", flat=True)), opened)
    known = _involving(set(file.log_ids))
    pairs |= {(o.host_id, o.guest_id) for o in known if not o.alignment["final"]}
    pairs -= {(o.host_id, o.guest_id) for o in known if o.alignment["final"] and o.accepted}
    if not pairs:
        return Counter()
    _align(pairs)
    return judge({log for pair in pairs for log in pair}, router, blame=set(file.log_ids))


def judge(log_ids: set[int], router: Router, blame: set[int]) -> Counter[int]:
    """Decide anew which overlaps of these logs are copies. Changes are put down to the logs in `blame`."""
    overlaps = _involving(log_ids)
    ids = {log for overlap in overlaps for log in (overlap.host_id, overlap.guest_id)}
    logs = Log.objects.select_related("server").in_bulk(ids)
    seams = defaultdict(set)
    for host_id, first in Overlap.objects.filter(host__in=ids).values_list("host", "alignment__first"):
        seams[host_id].add(first)
    culprits = {log: log for log in blame}
    for overlap in overlaps:
        host, guest, run = logs[overlap.host_id], logs[overlap.guest_id], Alignment(**overlap.alignment)
        # What a load without names added to a named log may be any server's.
        names = Names.of(host) if run.first <= host.named_lines else Names()
        accepted = names.fit(guest) and alignment.is_copy(run, seams[host.pk], seams[guest.pk])
        if accepted and names.give(guest):
            guest.named_lines = max(guest.named_lines, run.hits)
            manifest.reindex(guest, router)
        if accepted != overlap.accepted:
            overlap.accepted = accepted
            overlap.save()
        for log, other in ((host.pk, guest.pk), (guest.pk, host.pk)):
            if other in blame:
                culprits.setdefault(log, other)
    changes: Counter[int] = Counter()
    for state in manifest.log_states(ids):
        changes[culprits.get(state.id, 0)] += _recount(logs[state.id], state)
    return changes


def _involving(log_ids: set[int]) -> list[Overlap]:
    return list(Overlap.objects.filter(Q(host__in=log_ids) | Q(guest__in=log_ids)).order_by("pk"))


def _sightings(hits: pl.LazyFrame, guests: list[Log]) -> set[tuple[int, int]]:
    """Pairs of host and guest, where the guest's first hit is among the host's."""
    openings = pl.DataFrame(
        [(log.pk, log.opens_at, log.opens_with) for log in guests],
        schema={"guest": pl.UInt32, "time": detail.SCHEMA["time"], "opening": pl.String},
        orient="row",
    )
    found = (
        hits.filter(col("time").is_in(openings["time"].implode()))
        .select("log", "time", opening=alignment.OPENING)
        .join(openings.lazy(), on=["time", "opening"])
        .filter(col("log") != col("guest"))
    )
    return set(found.select("log", "guest").unique().collect().iter_rows())


def _align(pairs: set[tuple[int, int]]) -> None:
    logs = Log.objects.select_related("server").in_bulk({log for pair in pairs for log in pair})

    @cache
    def rows(log: Log) -> pl.DataFrame:
        state = [detail.LogState(log.pk, log.size)]
        parts = (manifest.hits_of(log, file).collect() for file in manifest.files_of(log))
        return pl.concat(alignment.comparable(detail.current(part, state)) for part in parts).sort("line")

    for host, guest in sorted((logs[host].pk, logs[guest].pk) for host, guest in pairs):
        run = alignment.align(rows(logs[host]), rows(logs[guest]))
        # Logs that begin alike are each inside the other. The older one keeps the lines.
        if run is None or (run.whole_host and host < guest):
            Overlap.objects.filter(host=host, guest=guest).delete()
        else:
            Overlap.objects.update_or_create(host_id=host, guest_id=guest, defaults={"alignment": asdict(run)})


def _recount(log: Log, state: detail.LogState) -> int:
    repeated = 0
    for file in manifest.files_of(log) if state.repeats else []:
        hits = detail.current(manifest.hits_of(log, file).select("log", "line", "cut_at").collect(), [state])
        repeated += hits.height - detail.counted(hits, [state]).height
    change, log.repeated = repeated - log.repeated, repeated
    if change:
        log.save(update_fields=["repeated"])
        manifest.touch(log)
    return change
