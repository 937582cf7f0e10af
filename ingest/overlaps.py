"""Keeping the ledger of lines that two logs share because files were joined, so that they count once.

A shared line belongs to the log whose load named it better, or else to the one that it comes earlier in, and is a
repeat in the other. The verdict follows from the logs alone, whatever the order in which they arrived.
Call these under `locks.ledger`.
"""

from collections import Counter, defaultdict
from dataclasses import asdict
from functools import lru_cache
from itertools import chain

import polars as pl
from django.db.models import Q, QuerySet
from polars import col

from ingest import alignment, detail, manifest, restoring
from ingest.alignment import Run
from ingest.erasure import blanking
from ingest.errorlogs import comparing, storing
from ingest.formats.base import ACCESS, ERROR
from ingest.models import DetailFile, Log, Overlap, data_store
from ingest.naming import Names, Spellings

WHOLE_LOG = (1, 2**32 - 1)
Spans = list[tuple[int, int]]


def notice(hits: pl.DataFrame, file: DetailFile, marked: list[Log]) -> None:
    """Record which pairs of logs a new detail file calls into question. `settle` compares them."""
    _record(_sightings(hits.lazy(), _marked_among(hits["time"], ACCESS)), set(file.log_ids))
    Log.objects.filter(pk__in=[log.pk for log in marked]).update(unsought=file.pk)


def _seek_marks() -> None:
    """In the older files, for many logs at once: batch by batch, the same files would be read over and over."""
    if marked := list(Log.objects.filter(unsought__isnull=False).only("mark_time", "mark", "mark_line", "unsought")):
        days = {log.mark_time.date() for log in marked if log.mark_time}
        older = DetailFile.objects.filter(portions__day__in=days, pk__lt=max(log.unsought or 0 for log in marked))
        keys = [each.key for each in restoring.restore(older.distinct())]
        _record(_sightings(detail.scan(data_store(), keys), marked), set())
        Log.objects.filter(pk__in=[log.pk for log in marked]).update(unsought=None)


def are_settled() -> bool:
    return not (Overlap.objects.filter(settled=False).exists() or Log.objects.filter(unsought__isnull=False).exists())


def notice_events(events: pl.DataFrame, marked: list[Log]) -> None:
    """The same for the events of error logs, once they are stored."""
    if events.is_empty():
        return
    found = _sightings(events.lazy(), _marked_among(events["time"], ERROR), comparing.MARK)
    if instants := {log.mark_time for log in marked if log.mark_time}:
        found += _sightings(storing.at(instants), marked, comparing.MARK)
    _record(found, set(events["log"].unique()))


def _marked_among(times: pl.Series, kind: str) -> list[Log]:
    logs = Log.objects.filter(mark_time__range=(times.min(), times.max()), kind=kind)
    return list(logs.only("mark_time", "mark", "mark_line"))


def _record(found: list[tuple[int, int, int]], grown: set[int]) -> None:
    Overlap.objects.bulk_create(
        [Overlap(host_id=host, guest_id=guest) for host, guest in _under_fitting_names(found)], ignore_conflicts=True
    )
    unsettle(grown)


def unsettle(log_ids: set[int]) -> None:
    involving(log_ids).update(settled=False)


def involving(log_ids: set[int]) -> QuerySet[Overlap]:
    return Overlap.objects.filter(Q(host__in=log_ids) | Q(guest__in=log_ids))


def settle(blame: set[int] | None = None) -> Counter[int]:
    """Compare the pairs in question. Returns how many more hits are repeats, put down to the logs in `blame`."""
    _seek_marks()
    if not (pending := list(Overlap.objects.filter(settled=False).order_by("host", "guest"))):
        return Counter()
    ids = {log for overlap in pending for log in (overlap.host_id, overlap.guest_id)}
    _compare(pending, Log.objects.in_bulk(ids))
    overlaps = list(involving(ids))  # a new seam may decide a neighbour's case
    ids |= {log for overlap in overlaps for log in (overlap.host_id, overlap.guest_id)}
    logs = Log.objects.select_related("server").in_bulk(ids)
    seams: dict[int, set[int]] = defaultdict(set)
    for host_id, runs in Overlap.objects.filter(host__in=ids).values_list("host", "runs"):
        seams[host_id].update(run.host.first for run in map(Run.of, runs) if run.hits and run.opens_guest)
    spellings, culprits = Spellings(), {log: log for log in blame or ()}
    for overlap in overlaps:
        host, guest = logs[overlap.host_id], logs[overlap.guest_id]
        overlap.host_repeats, overlap.guest_repeats = _repeats(overlap, host, guest, seams, spellings)
        for log, other in ((host.pk, guest.pk), (guest.pk, host.pk)):
            if other in (blame or ()):
                culprits.setdefault(log, other)
    Overlap.objects.bulk_update(overlaps, ["host_repeats", "guest_repeats"], batch_size=200)
    changes: Counter[int] = Counter()
    for log_id, change in recount(logs).items():
        changes[culprits.get(log_id, 0)] += change
    return changes


def recount(logs: dict[int, Log]) -> dict[int, int]:
    """Bring each log's count of repeats up to date, and make stale the days of those where it changed."""
    changes = {}
    for state in manifest.log_states(logs):
        log = logs[state.id]
        repeated = comparing.repeated_lines(log, state) if log.kind == ERROR and state.repeats else 0
        for file in manifest.files_of(log) if state.repeats else []:
            hits = detail.current(manifest.hits_of(log, file).select("log", "line", "cut_at").collect(), [state])
            repeated += hits.height - detail.without_repeats(hits, [state]).height
        if repeated != log.repeated:
            changes[log.pk], log.repeated = repeated - log.repeated, repeated
            log.save(update_fields=["repeated"])
            manifest.touch(log)
    return changes


def _repeats(
    overlap: Overlap, host: Log, guest: Log, seams: dict[int, set[int]], spellings: Spellings
) -> tuple[Spans, Spans]:
    """The host's lines that count elsewhere, and the guest's."""
    runs = [run for run in map(Run.of, overlap.runs) if Names.at(host, run.host.first).fit(Names.of(guest), spellings)]
    if host.shipped and guest.shipped:  # two files as they were written: under load, a second's requests do come again
        runs = [run for run in runs if run.opens_both or not run.brief]
    if host == guest:
        return [(run.host.first, run.host.last) for run in runs], []
    parts_from_start = any(run.opens_both and run.host.next and run.guest.next for run in runs)
    if parts_from_start and (host.damaged or guest.damaged):  # what differs is what the damage made of it
        return ([WHOLE_LOG], []) if host.damaged else ([], [WHOLE_LOG])
    in_host: Spans = []
    in_guest: Spans = []
    for run in alignment.copies(runs, seams[host.pk], seams[guest.pk]):
        hosts_claim = (Names.at(host, run.host.first).detail(), -run.host.index, -host.pk)
        host_keeps = hosts_claim > (Names.at(guest, run.guest.first).detail(), -run.guest.index, -guest.pk)
        in_host += run.host.spans(repeated=not host_keeps)
        in_guest += run.guest.spans(repeated=host_keeps)
    return in_host, in_guest


def _sightings(hits: pl.LazyFrame, guests: list[Log], mark: pl.Expr = alignment.MARK) -> list[tuple[int, int, int]]:
    """Host, guest and the host's line, wherever a guest's marked hit turns up again."""
    if not guests:
        return []
    marks = pl.DataFrame(
        [(log.pk, log.mark_time, log.mark, log.mark_line) for log in guests],
        schema={"guest": pl.UInt32, "time": detail.SCHEMA["time"], "mark": pl.String, "mark_line": pl.UInt32},
        orient="row",
    )
    found = (
        hits.filter(col("time").is_in(marks["time"].implode()))
        .select("log", "line", "time", mark=mark)
        .join(marks.lazy(), on="time")
        .filter((col("mark") == col("mark_right")) | (col("mark") == "") | (col("mark_right") == ""))  # or erased
        .filter((col("log") != col("guest")) | (col("line") > col("mark_line") + 1))
    )
    return found.group_by("log", "guest").agg(col("line").max()).collect().rows()


def _under_fitting_names(sightings: list[tuple[int, int, int]]) -> set[tuple[int, int]]:
    logs = Log.objects.select_related("server").in_bulk({log for *pair, _ in sightings for log in pair})
    spellings, names = Spellings(), {pk: Names.of(log) for pk, log in logs.items()}
    return {
        (host, guest)
        for host, guest, line in sightings
        if host in logs and (line > logs[host].named_lines or names[host].fit(names[guest], spellings))
    }


def _compare(overlaps: list[Overlap], logs: dict[int, Log]) -> None:
    @lru_cache(maxsize=4)
    def rows(log: Log) -> pl.DataFrame:
        if log.kind == ERROR:
            return comparing.comparable(log)
        state = [detail.LogState(log.pk, log.size)]
        stored = (manifest.hits_of(log, file).collect() for file in manifest.files_of(log))
        parts = (blanking.applied(part, [log]) for part in stored)  # its files may not be scrubbed yet
        none = pl.DataFrame(schema=detail.SCHEMA)  # all of its detail may be pruned
        return pl.concat(alignment.comparable(detail.current(part, state)) for part in chain([none], parts)).sort(
            "line"
        )

    for overlap in overlaps:
        host, guest = logs[overlap.host_id], logs[overlap.guest_id]
        if host != guest:
            runs = alignment.shared_runs(rows(host), rows(guest))
        else:
            runs = alignment.own_repeats(rows(host), set(host.ends)) if host.ends else []
        overlap.runs, overlap.settled = list(map(asdict, runs)), True
    Overlap.objects.bulk_update(overlaps, ["runs", "settled"], batch_size=200)
    # A sighting that came to nothing is forgotten, or each later line of either log would have it compared again.
    Overlap.objects.filter(pk__in=[o.pk for o in overlaps if not o.runs and o.host_id != o.guest_id]).delete()
