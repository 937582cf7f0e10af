"""How far two logs run alike from where one (the guest) begins inside the other (the host).

Logs are compared by their hits, so line endings and rejected lines make no difference.
"""

from dataclasses import dataclass
from datetime import timedelta

import polars as pl
from polars import col

from ingest.formats.base import FACTS

# With the time, enough of a hit to find it elsewhere, and nothing that a line cut off late would lack.
OPENING = pl.concat_str("address", "target", "status", separator=" ", ignore_nulls=True)
# Servers log a request when it ends but stamp its start, so time steps back a little all day long.
STEP_BACK = timedelta(minutes=1)


@dataclass(frozen=True)
class Alignment:
    first: int  # the host's lines that the guest has too; none if last < first
    last: int
    hits: int
    host_next: int | None  # the first line that differs, or None if this log ends there
    guest_next: int | None
    guest_cut: int | None  # the guest's half-written last line, which the host has whole
    whole_host: bool  # the run starts at the host's first hit too
    varied: bool  # it holds two different lines
    steps_back: bool  # time jumps back where the logs part, as where `cat` joined two files
    final: bool  # no growth can change this


def comparable(hits: pl.DataFrame) -> pl.DataFrame:
    """A log's hits in order, each reduced to hashes. These are never stored."""
    return hits.select(
        "line",
        "time",
        cut=col("cut_at").is_not_null(),
        opening=pl.struct("time", OPENING).hash(),
        facts=pl.struct(*FACTS).hash(),
    )


def align(host: pl.DataFrame, guest: pl.DataFrame) -> Alignment | None:
    """The longest run. A guest accounts for one only: if the host repeats it, the repeats are real."""
    if guest.is_empty():
        return None
    starts = (host["opening"] == guest["opening"][0]).arg_true()
    ours, theirs = host["facts"], guest["facts"]
    runs = [(_common_length(ours.slice(start), theirs), start) for start in starts]
    if not runs:
        return None

    def ends(length: int, start: int) -> bool:
        return any(at == log.height or log["cut"][at] for log, at in ((host, start + length), (guest, length)))

    length, start = max(runs, key=lambda run: (run[0], ends(*run), -run[1]))
    shared = host.slice(start, length)
    host_row, guest_row = _row(host, start + length), _row(guest, length)
    guest_cut = None
    if host_row and guest_row and host_row["opening"] == guest_row["opening"]:
        if host_row["cut"]:
            shared, host_row = host.slice(start, length + 1), None
        elif guest_row["cut"]:
            guest_cut, guest_row = guest_row["line"], None
    first = host["line"][start]
    return Alignment(
        first=first,
        last=shared["line"][-1] if shared.height else first - 1,
        hits=shared.height,
        host_next=host_row["line"] if host_row else None,
        guest_next=guest_row["line"] if guest_row else None,
        guest_cut=guest_cut,
        whole_host=start == 0,
        varied=shared["facts"].n_unique() > 1,
        steps_back=shared.height > 0
        and any(row and row["time"] < shared["time"][-1] - STEP_BACK for row in (host_row, guest_row)),
        final=not any(ends(*run) for run in runs),
    )


def is_copy(run: Alignment, seams_in_host: set[int], seams_in_guest: set[int]) -> bool:
    """Whether the shared lines are the same traffic. A seam is a line at which some other log begins.

    Two servers' logs can open with the same health checks, and a rotation can fall between two identical
    requests. So a run is a copy only if it lasts until one log ends, or until a join.
    """
    if run.guest_next is None:
        return True
    if run.host_next is None:
        return run.varied or run.whole_host
    return run.steps_back or run.host_next in seams_in_host or run.guest_next in seams_in_guest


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
