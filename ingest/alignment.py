"""How far two logs run alike from where one (the guest) begins inside the other (the host).

Logs are compared by their hits, so line endings and rejected lines make no difference.
"""

from dataclasses import dataclass
from datetime import timedelta

import polars as pl
from polars import col

from ingest.formats.base import FACTS

# With the time, enough of a hit to find it elsewhere, and nothing that a line cut off late would lack.
MARK = pl.concat_str("address", "target", "status", separator=" ", ignore_nulls=True)
# A log is looked for by its second hit, once it has one. Many logs open with the same monitor's request, and
# `cat` glues a first line to a last one that has no newline.
MARKED_HIT = 2
# Servers log a request when it ends but stamp its start, so time steps back a little all day long.
STEP_BACK = timedelta(minutes=1)
TELLING_LINES = 4  # different ones within one second; fewer may be probes that simply came again


@dataclass(frozen=True)
class Side:
    """One log's share of a run, in line numbers."""

    first: int
    last: int  # before `first` if the run is empty
    next: int | None  # the first line that differs, or None if the log ends there
    fragments: list[int]  # lines next to the run that are cut short here, and whole in the other log

    def spans(self, *, repeated: bool) -> list[tuple[int, int]]:
        run = [(self.first, self.last)] if repeated and self.first <= self.last else []
        return run + [(line, line) for line in self.fragments]


@dataclass(frozen=True)
class Alignment:
    host: Side
    guest: Side
    from_both_starts: bool
    telling: bool  # chance wouldn't repeat these lines
    steps_back: bool  # time jumps back where the logs part, as where `cat` joined two files
    final: bool  # no growth can change this

    @classmethod
    def of(cls, stored: dict) -> "Alignment":
        return cls(**{**stored, "host": Side(**stored["host"]), "guest": Side(**stored["guest"])})


def comparable(hits: pl.DataFrame) -> pl.DataFrame:
    """A log's hits, each reduced to hashes. These are never stored."""
    return hits.select(
        "line",
        "time",
        cut=col("cut_at").is_not_null(),
        beginning=pl.struct("time", MARK).hash(),
        ending=pl.struct("time", "target", "status", "bytes", "agent").hash(),
        facts=pl.struct(*FACTS).hash(),
    )


def align(host: pl.DataFrame, guest: pl.DataFrame) -> Alignment | None:
    """The longest run. A guest accounts for one only: if the host repeats it, the repeats are real."""
    runs = [
        (_common_length(host["facts"].slice(start), guest["facts"].slice(skip)), start, skip)
        for skip in range(min(MARKED_HIT, guest.height))
        for start in (host["beginning"] == guest["beginning"][skip]).arg_true()
    ]
    runs = [(length, start, skip) for length, start, skip in runs if not skip or length > 1]
    if not runs:
        return None

    def ends(length: int, start: int, skip: int) -> bool:
        return any(at == log.height or log["cut"][at] for log, at in ((host, start + length), (guest, skip + length)))

    length, start, skip = max(runs, key=lambda run: (run[0], ends(*run), -run[2], -run[1]))
    shared, (ours, theirs) = host.slice(start, length), (_row(host, start + length), _row(guest, skip + length))
    host_fragments, guest_fragments = [], []
    if skip and start and host["ending"][start - 1] == guest["ending"][0]:
        guest_fragments.append(guest["line"][0])
    if ours and theirs and ours["beginning"] == theirs["beginning"]:
        if ours["cut"]:
            host_fragments, ours = [ours["line"]], None
        elif theirs["cut"]:
            guest_fragments, theirs = [*guest_fragments, theirs["line"]], None
    if not (length or host_fragments or guest_fragments):
        return None
    times = shared["time"].dt.truncate("1s")
    return Alignment(
        _side(host, start, length, ours, host_fragments),
        _side(guest, skip, length, theirs, guest_fragments),
        from_both_starts=start == skip == 0,
        telling=times.n_unique() > 1 or shared["facts"].n_unique() >= TELLING_LINES,
        steps_back=length > 0 and any(row and row["time"] < times[-1] - STEP_BACK for row in (ours, theirs)),
        final=not any(ends(*run) for run in runs),
    )


def is_copy(run: Alignment, seams_in_host: set[int], seams_in_guest: set[int]) -> bool:
    """Whether the shared lines are the same traffic. A seam is a line at which some other log begins.

    Two servers' logs can open with the same health checks, and a rotation can fall between two identical
    requests. So a run is a copy only if it lasts until one log ends, or until a join.
    """
    if run.guest.next is None:
        return True
    if run.host.next is None:
        return run.telling or run.from_both_starts
    return run.steps_back or run.host.next in seams_in_host or run.guest.next in seams_in_guest


def _side(log: pl.DataFrame, start: int, length: int, next: dict | None, fragments: list[int]) -> Side:
    first = log["line"][start]
    return Side(
        first, log["line"][start + length - 1] if length else first - 1, next["line"] if next else None, fragments
    )


def _common_length(ours: pl.Series, theirs: pl.Series) -> int:
    """Compare in growing steps, since most false starts fail at once."""
    done, step, limit = 0, 64, min(ours.len(), theirs.len())
    while done < limit:
        step = min(step * 8, limit - done)
        differs = (ours.slice(done, step) != theirs.slice(done, step)).arg_true()
        if differs.len():
            return done + int(differs[0])
        done += step
    return limit


def _row(log: pl.DataFrame, index: int) -> dict | None:
    return log.row(index, named=True) if index < log.height else None
