"""Where a vhost's days begin and end. Nothing here imports Django."""

from dataclasses import dataclass, field
from datetime import date, timedelta
from zoneinfo import ZoneInfo

import polars as pl

from ingest.zones import offsets

ONE_DAY = timedelta(1)


@dataclass(frozen=True, eq=False)
class Calendar:
    """A day begins at the zone's midnight unless its start is pinned, and it ends where the next day begins.

    So every instant is on exactly one day. Starts are pinned around the days that were cut in another zone and can't be
    summarised again. Like any midnight, a start is less than a day away from that date's midnight in UTC.
    """

    zone: ZoneInfo
    pinned: dict[date, int] = field(default_factory=dict)  # instants, as in `offsets`

    def start_of(self, day: date) -> int:
        """Return the first instant of a day."""
        if day in self.pinned:
            return self.pinned[day]
        start = offsets.find_midnight(self.zone, day)
        # Zones can be over 24 hours apart. A day that its pinned neighbour overtakes is then empty.
        start = max(start, self.pinned.get(day - ONE_DAY, start))
        return min(start, self.pinned.get(day + ONE_DAY, start))

    def span_of(self, day: date) -> tuple[int, int]:
        """Give the day's first instant, and the first one after it."""
        return self.start_of(day), self.start_of(day + ONE_DAY)

    def find_utc_days(self, day: date) -> list[date]:
        """Find the days in UTC that this day has a part of. The manifest lists detail by those."""
        start, end = self.span_of(day)
        if start == end:
            return []
        numbers = range(start // offsets.DAY, (end - 1) // offsets.DAY + 1)
        return [offsets.EPOCH.date() + timedelta(number) for number in numbers]

    def find_days(self, times: pl.Series) -> pl.Series:
        """Find the day that each of these times in UTC is on."""
        # A time's own day is its day in UTC, or one next to that.
        nearby = set()
        for utc_day in times.dt.date().unique():
            nearby.update([utc_day - ONE_DAY, utc_day, utc_day + ONE_DAY])
        days = sorted(nearby)
        starts = pl.Series([self.start_of(day) for day in days], dtype=pl.Int64)
        days_begun = starts.search_sorted(times.dt.epoch("us"), side="right")
        return pl.Series(times.name, days, dtype=pl.Date).gather(days_begun - 1)


UTC_CALENDAR = Calendar(ZoneInfo("UTC"))
