"""Finding the runs of hits that two logs share, and telling a copy from a coincidence.

One log (the guest) begins inside the other (the host). They are compared by their hits, so line endings and rejected
lines make no difference.
"""

from dataclasses import dataclass
from datetime import timedelta

import polars as pl
from polars import col

# With the time, enough of a hit to find it elsewhere, and nothing that a line cut off late would lack.
MARK = pl.concat_str("address", "target", "status", "page_load", separator=" ", ignore_nulls=True)
# A log is looked for by its second hit, once it has one. Many logs open with the same monitor's request, and
# `cat` glues a first line to a last one that has no newline.
MARKED_HIT = 2
TELLING_LINES = 4  # different ones within one second; fewer may be probes that simply came again
LONG_RUN = 100
# Servers log a request when it ends but stamp its start, so time steps back a little all day long.
FAR_BACK = timedelta(minutes=1)
_COMPARED = ("time", "vhost", "address", "forwarded_for", "method", "target", "status", "bytes", "referrer", "agent")
_OF_BEACONS = ("page_load", "measures")


@dataclass(frozen=True)
class Side:
    """One log's share of a run, in line numbers."""

    index: int  # how many hits come before it
    first: int
    last: int  # before `first` if the run is empty
    next: int | None  # the first line that differs, or None if the log ends there
    fragments: list[int]  # lines next to the run that are cut short or glued here, and whole in the other log

    def spans(self, *, repeated: bool) -> list[tuple[int, int]]:
        run = [(self.first, self.last)] if repeated and self.first <= self.last else []
        return run + [(line, line) for line in self.fragments]


@dataclass(frozen=True)
class Run:
    host: Side
    guest: Side
    hits: int
    telling: bool  # chance wouldn't repeat these lines
    brief: bool  # they are all of one second
    back: float  # how many seconds time steps back where the logs part

    @classmethod
    def of(cls, stored: dict) -> "Run":
        return cls(**{**stored, "host": Side(**stored["host"]), "guest": Side(**stored["guest"])})

    @property
    def opens_guest(self) -> bool:
        return self.guest.index < MARKED_HIT

    @property
    def opens_both(self) -> bool:
        return self.host.index == self.guest.index == 0


def comparable(hits: pl.DataFrame) -> pl.DataFrame:
    """A log's hits, each reduced to hashes. These are never stored."""
    return hits.select(
        "line",
        "time",
        cut=col("cut_at").is_not_null(),
        beginning=pl.struct("time", MARK).hash(),
        ending=pl.struct("time", "target", "status", "bytes", "agent", "measures").hash(),
        facts=pl.struct(*_COMPARED, *_OF_BEACONS).hash(),
        length=pl.sum_horizontal(col("target", "referrer", "agent", "measures").str.len_bytes()),
    )


def shared_runs(host: pl.DataFrame, guest: pl.DataFrame) -> list[Run]:
    """The longest run with which the guest opens; then any others that are too telling to be chance."""
    found = sorted(_openings(host, guest), key=lambda at: (-at[0], at[2], at[1]))
    runs: list[Run] = []
    for length, start, skip in found:
        if not any(start < run.host.index + run.hits and run.host.index < start + length for run in runs):
            run = _run(host, guest, length, start, skip)
            if run.telling or (not runs and not skip and (length or run.host.fragments or run.guest.fragments)):
                runs.append(run)
    if runs and runs[0].host.next and runs[0].guest.next:
        runs += _later_runs(host, guest, runs)
    return runs


def own_repeats(log: pl.DataFrame, ends: set[int]) -> list[Run]:
    """Where a log goes back to its start for just as long as an earlier copy of it was, as after `cat *`."""
    runs = [_run(log, log, *at) for at in _openings(log, log) if 0 < at[0] < at[1] and not at[2]]
    return [run for run in runs if run.telling and run.guest.last in ends]


def copies(runs: list[Run], seams_in_host: set[int], seams_in_guest: set[int]) -> list[Run]:
    """The runs that are the same traffic. A seam is a line at which some log begins inside this one.

    Two servers' logs can open with the same health checks, and a rotation can fall between two identical
    requests. So a run is a copy only if it lasts until one log ends, or until a join.
    """
    later = [run for run in runs if not run.opens_guest]

    def is_copy(run: Run) -> bool:
        if run.guest.next is None:
            return True
        if run.host.next is None:
            return run.telling or run.opens_both
        sides = ((run.host.next, seams_in_host), (run.guest.next, seams_in_guest))
        at_seam = any(line in seams or (run.telling and line + 1 in seams) for line, seams in sides)
        jumps = run.back > FAR_BACK.total_seconds() and run.hits >= LONG_RUN
        return at_seam or jumps or (run.back > 0 and bool(later))

    opening = [run for run in runs if run.opens_guest and is_copy(run)]
    return opening + later if opening else []


def _openings(host: pl.DataFrame, guest: pl.DataFrame) -> list[tuple[int, int, int]]:
    """Length, start in the host and start in the guest, wherever the host has one of the guest's first hits."""
    found = []
    for skip in range(min(MARKED_HIT, guest.height)):
        rest = guest["facts"].slice(skip)
        # Of identical lines in a row, only one can be the start: that with as many after it as the guest has.
        alike = (rest != rest[0]).arg_true().first() or rest.len()
        rows = host.select("beginning", "facts").with_row_index().filter(col("beginning") == guest["beginning"][skip])
        block = ((col("index").diff() != 1) | (col("facts") != col("facts").shift())).fill_null(True).cum_sum()
        blocks = rows.group_by(block.alias("block")).agg(first=col("index").min(), last=col("index").max())
        for _, first, last in blocks.iter_rows():
            start = max(first, last + 1 - int(alike))
            found.append((_common_length(host["facts"].slice(start), rest), start, skip))
    return found


def _later_runs(host: pl.DataFrame, guest: pl.DataFrame, known: list[Run]) -> list[Run]:
    """Runs that begin where time steps back in both logs, as when the same file was joined into each."""
    # One hit alone tells nothing, so the next must agree too.
    ours, theirs = (
        log.with_row_index().with_columns(then=col("facts").shift(-1)).filter(col("time") < col("time").shift())
        for log in (host, guest)
    )
    pairs = ours.join(theirs.unique("facts", keep="first"), on=["facts", "then"]).select("index", "index_right")
    runs: list[Run] = []
    tried: dict[int, int] = {}  # by how far the logs are apart: where that run ended, as would any part of it
    for start, skip in pairs.sort("index").rows():
        is_known = any(run.host.index <= start < run.host.index + run.hits for run in known + runs[-1:])
        if not is_known and skip >= MARKED_HIT and start >= tried.get(start - skip, 0):
            run = _run(host, guest, _common_length(host["facts"].slice(start), guest["facts"].slice(skip)), start, skip)
            tried[start - skip] = start + run.hits
            if run.telling and (run.back > 0 or None in (run.host.next, run.guest.next)):
                runs.append(run)
    return runs


def _run(host: pl.DataFrame, guest: pl.DataFrame, length: int, start: int, skip: int) -> Run:
    ours, theirs = _row(host, start + length), _row(guest, skip + length)
    times = host["time"].slice(start, length)
    after = pl.concat([host["time"].slice(start + length, 2), guest["time"].slice(skip + length, 2)])
    host_fragments, guest_fragments = [], []
    if skip == 1 and start and host["ending"][start - 1] == guest["ending"][0]:
        guest_fragments.append(guest["line"][0])
    if ours and theirs and ours["beginning"] == theirs["beginning"]:
        if ours["cut"]:
            host_fragments, ours = [ours["line"]], None
        elif theirs["cut"]:
            guest_fragments, theirs = [*guest_fragments, theirs["line"]], None
        elif length and ours["length"] > theirs["length"]:  # another file's first line is glued to it
            host_fragments = [ours["line"]]
        elif length and ours["length"] < theirs["length"]:
            guest_fragments.append(theirs["line"])
    distinct = host["facts"].slice(start, min(length, 1000)).n_unique()
    brief = times.dt.truncate("1s").n_unique() <= 1
    return Run(
        _side(host, start, length, ours, host_fragments),
        _side(guest, skip, length, theirs, guest_fragments),
        hits=length,
        telling=not brief or distinct >= TELLING_LINES,
        brief=brief,
        back=(times[-1] - after.min()).total_seconds() if length and after.len() else 0,
    )


def _side(log: pl.DataFrame, start: int, length: int, following: dict | None, fragments: list[int]) -> Side:
    first = log["line"][start]
    last = log["line"][start + length - 1] if length else first - 1
    return Side(start, first, last, following["line"] if following else None, fragments)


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
