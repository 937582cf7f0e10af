"""The offsets of time zones from UTC, as `zoneinfo` has them. Nothing here imports Django.

Polars has zone rules of its own compiled in, which are older. So it is never given a zone other than UTC.
Instants and offsets are microseconds here, which is how Polars holds times.
"""

import io
import zoneinfo
from datetime import UTC, date, datetime, time, timedelta
from functools import lru_cache
from importlib import resources
from itertools import pairwise
from pathlib import Path
from typing import cast
from zoneinfo import ZoneInfo

import polars as pl

SECOND = 1_000_000
DAY = 86_400 * SECOND
EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_YEAR = 365 * DAY
# No line is loaded with a time outside of these, and `datetime` ends not far beyond them.
_EARLIEST = -_YEAR
_LATEST = 1100 * _YEAR


def to_instant(moment: datetime) -> int:
    """Turn a datetime into microseconds since 1970."""
    return (moment - EPOCH) // timedelta.resolution


def to_moment(instant: int) -> datetime:
    """Turn microseconds since 1970 into a datetime in UTC."""
    return EPOCH + timedelta(microseconds=instant)


def read_zone_file(name: str) -> bytes:
    """Read the zone's rules as this machine has them now, from where `zoneinfo` looks for them."""
    for folder in zoneinfo.TZPATH:
        if Path(folder, name).is_file():
            return Path(folder, name).read_bytes()
    return resources.files("tzdata").joinpath(f"zoneinfo/{name}").read_bytes()


@lru_cache(1024)
def parse_zone_file(name: str, content: bytes) -> ZoneInfo:
    return ZoneInfo.from_file(io.BytesIO(content), key=name)


def load_zone(name: str) -> ZoneInfo:
    """Load a zone by its present rules. `ZoneInfo(name)` would miss an update made while the process runs."""
    return parse_zone_file(name, read_zone_file(name))


@lru_cache(100_000)
def find_midnight(zone: ZoneInfo, day: date) -> int:
    """Find the instant at which a day begins. If the clock shows midnight twice, the day begins with the first."""
    return to_instant(datetime.combine(day, time.min, zone))


def find_bounds(zone: str, first: date, last: date) -> tuple[datetime, datetime]:
    """Find when the first day begins and the last one ends, for a query. Postgres has zone rules of its own too."""
    start = find_midnight(ZoneInfo(zone), _clamp_day(first))
    end = find_midnight(ZoneInfo(zone), _clamp_day(last) + timedelta(1))
    return to_moment(start), to_moment(end)


def _clamp_day(day: date) -> date:
    """Move a day into the range in which lines can be loaded."""
    earliest = to_moment(_EARLIEST).date()
    latest = to_moment(_LATEST).date()
    return min(max(day, earliest), latest)


def find_offset(zone: ZoneInfo, instant: int) -> int:
    """Find how far the zone's clock is ahead of UTC at an instant."""
    offset = to_moment(instant).astimezone(zone).utcoffset()
    return cast(timedelta, offset) // timedelta.resolution


def find_changes(zone: ZoneInfo, start: int, end: int) -> list[int]:
    """Find the instants between these two at which the zone's offset changes."""
    changes = []
    for year in range(start // _YEAR, end // _YEAR + 1):
        for change in _find_changes_in_year(zone, year):
            if start < change < end:
                changes.append(change)
    return changes


@lru_cache(10_000)
def _find_changes_in_year(zone: ZoneInfo, year: int) -> list[int]:
    """Find the offset's changes in one stretch of 365 days, counted from 1970.

    `zoneinfo` doesn't list a zone's changes. So compare each day with the next, and halve those that differ.
    """
    changes = []
    day_starts = range(year * _YEAR, (year + 1) * _YEAR + 1, DAY)
    days = [(instant, find_offset(zone, instant)) for instant in day_starts]
    for (before, old_offset), (after, new_offset) in pairwise(days):
        if old_offset == new_offset:
            continue
        while after - before > 1:
            middle = (before + after) // 2
            if find_offset(zone, middle) == old_offset:
                before = middle
            else:
                after = middle
        changes.append(after)
    return changes


def read_clocks(clocks: pl.Series, zone: ZoneInfo) -> pl.DataFrame:
    """Turn the times on a zone's clock into instants: the `earlier` and the `later` one that each may mean.

    The two differ only where the clock was put back. A time that the clock skipped has the offset from before.
    """
    clocks = clocks.clip(_EARLIEST, _LATEST)
    start = cast(int, clocks.min()) - DAY
    end = cast(int, clocks.max()) + DAY
    changes = find_changes(zone, start, end)
    offsets = [find_offset(zone, instant) for instant in [start, *changes]]

    # What the clock shows when each new offset takes over, by either reading.
    earlier_from = []
    later_from = []
    for change, (old_offset, new_offset) in zip(changes, pairwise(offsets), strict=True):
        earlier_from.append(change + max(old_offset, new_offset))
        later_from.append(change + new_offset)

    def subtract_offsets(takeovers: list[int]) -> pl.Series:
        passed = pl.Series(takeovers, dtype=pl.Int64).search_sorted(clocks, side="right")
        return clocks - pl.Series(offsets, dtype=pl.Int64).gather(passed)

    return pl.DataFrame({"earlier": subtract_offsets(earlier_from), "later": subtract_offsets(later_from)})
