"""Finding the lines that two logs share because files were joined, so that they count once.

A shared line belongs to the log whose load named it better, or else to the one that begins nearest before it, and is
a repeat in the other. The verdict follows from the logs alone, whatever the order in which they arrived.
Call these under `locks.ledger`.
"""

from collections import Counter, defaultdict
from dataclasses import asdict
from functools import lru_cache

import polars as pl
from django.db.models import Q
from polars import col

from ingest import alignment, detail, manifest
from ingest.alignment import Alignment
from ingest.models import DetailFile, Log, Overlap, data_store
from ingest.naming import Names, Spellings


def update(hits: pl.DataFrame, file: DetailFile, marked: list[Log]) -> Counter[int]:
    """Take in a new detail file. Returns how many more of each of its logs' hits were counted already."""
    times = hits["time"]
    guests = Log.objects.filter(mark_time__range=(times.min(), times.max()))
    found = _sightings(hits.lazy(), list(guests.only("mark_time", "mark")))
    if marked:
        days = {log.mark_time.date() for log in marked if log.mark_time}
        older = DetailFile.objects.filter(portions__day__in=days).exclude(pk=file.pk).distinct()
        found += _sightings(detail.scan(data_store(), older.values_list("key", flat=True)), marked)
    open_ended = [(o.host_id, o.guest_id) for o in _involving(set(file.log_ids)) if not o.alignment["final"]]
    if not (pairs := {*_under_fitting_names(found), *open_ended}):
        return Counter()
    _align(pairs)
    return judge({log for pair in pairs for log in pair}, blame=set(file.log_ids))


def judge(log_ids: set[int], blame: set[int]) -> Counter[int]:
    """Decide anew which overlaps of these logs are copies. Changes are put down to the logs in `blame`."""
    overlaps = _involving(log_ids)
    ids = log_ids | {log for overlap in overlaps for log in (overlap.host_id, overlap.guest_id)}
    logs = Log.objects.select_related("server").in_bulk(ids)
    seams: dict[int, set[int]] = defaultdict(set)
    for host_id, side in Overlap.objects.filter(host__in=ids).values_list("host", "alignment__host"):
        seams[host_id] |= {side["first"]} if side["first"] <= side["last"] else set()
    spellings, culprits = Spellings(), {log: log for log in blame}
    for overlap in overlaps:
        host, guest, run = logs[overlap.host_id], logs[overlap.guest_id], Alignment.of(overlap.alignment)
        ours, theirs = Names.at(host, run.host.first), Names.of(guest)
        verdict = ""
        if ours.fit(theirs, spellings) and alignment.is_copy(run, seams[host.pk], seams[guest.pk]):
            verdict = Overlap.GUEST if ours.detail() > theirs.detail() else Overlap.HOST
        if verdict != overlap.repeat_in:
            overlap.repeat_in = verdict
            overlap.save()
            manifest.touch(host)
            manifest.touch(guest)
        for log, other in ((host.pk, guest.pk), (guest.pk, host.pk)):
            if other in blame:
                culprits.setdefault(log, other)
    changes: Counter[int] = Counter()
    for state in manifest.log_states(ids):
        changes[culprits.get(state.id, 0)] += _recount(logs[state.id], state)
    return changes


def neighbours(log: Log) -> set[int]:
    return {pk for overlap in _involving({log.pk}) for pk in (overlap.host_id, overlap.guest_id)} - {log.pk}


def _involving(log_ids: set[int]) -> list[Overlap]:
    return list(Overlap.objects.filter(Q(host__in=log_ids) | Q(guest__in=log_ids)).order_by("pk"))


def _sightings(hits: pl.LazyFrame, guests: list[Log]) -> list[tuple[int, int, int]]:
    """Host, guest and the host's line, wherever a guest's marked hit is among another log's hits."""
    marks = pl.DataFrame(
        [(log.pk, log.mark_time, log.mark) for log in guests],
        schema={"guest": pl.UInt32, "time": detail.SCHEMA["time"], "mark": pl.String},
        orient="row",
    )
    found = (
        hits.filter(col("time").is_in(marks["time"].implode()))
        .select("log", "line", "time", mark=alignment.MARK)
        .join(marks.lazy(), on=["time", "mark"])
        .filter(col("log") != col("guest"))
    )
    return found.group_by("log", "guest").agg(col("line").max()).collect().rows()


def _under_fitting_names(sightings: list[tuple[int, int, int]]) -> list[tuple[int, int]]:
    logs = Log.objects.select_related("server").in_bulk({log for *pair, _ in sightings for log in pair})
    spellings, names = Spellings(), {pk: Names.of(log) for pk, log in logs.items()}
    return [
        (host, guest)
        for host, guest, line in sightings
        if host in logs and (line > logs[host].named_lines or names[host].fit(names[guest], spellings))
    ]


def _align(pairs: set[tuple[int, int]]) -> None:
    logs = Log.objects.in_bulk({log for pair in pairs for log in pair})

    @lru_cache(maxsize=4)
    def rows(log_id: int) -> pl.DataFrame:
        log = logs[log_id]
        state = [detail.LogState(log.pk, log.size)]
        parts = (manifest.hits_of(log, file).collect() for file in manifest.files_of(log))
        return pl.concat(alignment.comparable(detail.current(part, state)) for part in parts).sort("line")

    for host, guest in sorted(pairs):
        run = alignment.align(rows(host), rows(guest))
        if run is None or (run.from_both_starts and host < guest):
            Overlap.objects.filter(host=host, guest=guest).delete()
            # Logs that begin alike are each inside the other. The newer one is taken for the host.
            host, guest, run = guest, host, run and alignment.align(rows(guest), rows(host))
        if run:
            Overlap.objects.update_or_create(host_id=host, guest_id=guest, defaults={"alignment": asdict(run)})


def _recount(log: Log, state: detail.LogState) -> int:
    repeated = 0
    for file in manifest.files_of(log) if state.repeats else []:
        hits = detail.current(manifest.hits_of(log, file).select("log", "line", "cut_at").collect(), [state])
        repeated += hits.height - detail.without_repeats(hits, [state]).height
    change, log.repeated = repeated - log.repeated, repeated
    if change:
        log.save(update_fields=["repeated"])
        manifest.touch(log)
    return change
