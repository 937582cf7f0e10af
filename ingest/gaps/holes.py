"""Holes in an origin's logs, and the other origins that may have delivered in its place."""

from collections import defaultdict
from dataclasses import dataclass
from datetime import datetime, timedelta

from ingest.gaps import deliveries
from ingest.gaps.coverage import Coverage, Habit
from ingest.gaps.deliveries import Delivery, OriginKey, Routes
from ingest.gaps.series import HANDOVER
from ingest.gaps.spans import DAY, FOREVER, HOUR, Span
from ingest.models.servers import Origin

SERVED_BEFORE = timedelta(days=30)  # a gap concerns the vhosts that were served this long before it began
REACH = timedelta(days=15)  # how far back a new log, or the passing of time, can change a verdict


@dataclass
class Hole:
    """A silence that may hide a file, before other origins' logs and staff have had their say."""

    span: Span
    last_line: datetime | None  # before it
    coverage: Coverage
    habit: Habit
    route_ids: list[int]
    # As those of a `Gap`.
    series: str = ""
    vhost_id: int | None = None
    has_siblings: bool = False


class Takeovers:
    """The logs that other origins delivered around one origin's holes."""

    def __init__(self, origin: Origin, holes: list[Hole], routes: Routes, now: datetime) -> None:
        self.origin = origin
        self.now = now
        self.logs_by_route: dict[int, list[Delivery]] = defaultdict(list)
        holes = [hole for hole in holes if self._may_have_moved(hole)]
        wanted = {route for hole in holes for route in hole.route_ids}
        if not wanted:
            return
        logs = deliveries.counted_logs().exclude(deliveries.coming_from(origin))
        logs = logs.filter(
            covers_until__gte=min(hole.span.start for hole in holes) - SERVED_BEFORE,
            covers_from__lte=max(hole.span.start for hole in holes) + REACH,
            route_ids__overlap=sorted(wanted),
        )
        for log in deliveries.read_deliveries(logs, routes):
            for route in wanted.intersection(log.route_ids):
                self.logs_by_route[route].append(log)

    def find_times(self, hole: Hole) -> list[Span]:
        """Return the times of a hole in which other origins deliver in this one's place."""
        if not self._may_have_moved(hole):
            return []
        others = {log.id: log for route in hole.route_ids for log in self.logs_by_route.get(route, [])}
        taken = []
        first_lines: dict[OriginKey, datetime] = {}
        for log in others.values():
            if log.span.end < hole.span.start - SERVED_BEFORE or log.span.start > hole.span.start + REACH:
                continue
            if self.origin.takes_the_rest:
                # Nothing tells whose these logs were, so any origin that goes on with their vhosts may be the same.
                if log.span.end > hole.span.start:
                    taken.append(Span(log.span.start, FOREVER))
            elif log.origin == (None, None):
                if not self.origin.server_id:  # a source's missing file was loaded by hand
                    taken.append(log.span)
            else:
                first_lines[log.origin] = min(log.span.start, first_lines.get(log.origin, FOREVER))
        # An origin that had the vhost all along shares its load, and takes nobody's place.
        earliest = max(hole.span.start - HANDOVER, hole.coverage.covered[0].start + DAY)
        for first_line in first_lines.values():
            if first_line >= earliest:
                taken.append(Span(first_line, FOREVER))
        return taken

    def _may_have_moved(self, hole: Hole) -> bool:
        """A named server owes its logs whatever others deliver. A series or a source may have been taken over."""
        if self.origin.server_id and not hole.series:
            return False
        return hole.span.until(self.now).length >= HOUR
