"""Working out one origin's gaps: those of all its logs together, and those of each vhost that has logs of its own."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import datetime, timedelta

from django.utils import timezone

from ingest.gaps import deliveries, months
from ingest.gaps.coverage import ABOUT_A_DAY, DAY, HABIT_BEFORE, HOUR, SOME_LINES, WHOLE_DAYS, YEAR, Habit, Series
from ingest.gaps.deliveries import Delivery, OriginKey, Routes
from ingest.gaps.quiet import Signs
from ingest.gaps.spans import FOREVER, Span, subtract_spans
from ingest.gaps.staff_notes import Explanations
from ingest.models.servers import EVER, Gap, Origin

SERVED_BEFORE = timedelta(30)  # a gap concerns the vhosts that the origin served this long before it began
REACH = timedelta(15)  # how far back a new log, or the passing of time, can change a verdict
HANDOVER = timedelta(2)  # how long a vhost's new origin may have run beside the old one
# Past so many lines a day, a silent file more likely means that the lines now go somewhere else.
BUSY_ORIGIN, BUSY_VHOST = 2000, 200


@dataclass
class Hole:
    """A silence that may hide a file, before other origins' logs and staff have had their say."""

    vhost_id: int | None
    span: Span
    last_line: datetime | None  # before it
    series: Series
    habit: Habit
    route_ids: list[int]


class Judgement:
    """An origin's gaps that follow a line from `since` on. Earlier ones stay as they are stored."""

    def __init__(self, origin: Origin, since: datetime, routes: Routes) -> None:
        self.origin, self.since, self.routes = origin, since, routes
        self.now = timezone.now()
        self.read_from = since - SERVED_BEFORE
        own = deliveries.counted_logs().filter(deliveries.coming_from(origin), covers_until__gte=self.read_from)
        self.logs = deliveries.read_deliveries(own, routes)
        self.sees_the_beginning = since == EVER or not origin.first_line or self.read_from <= origin.first_line
        if self.sees_the_beginning:
            self.logs = _without_stray_logs(self.logs)
        self.whole = _series_of(self.logs, self.logs, is_promised=bool(origin.server_id))
        self.signs = Signs(origin, since)
        self.explanations = Explanations(origin)
        self.periods = list(origin.server.periods.all()) if origin.server else []

    def note_findings(self) -> None:
        """Set the origin's facts about its logs. The caller saves it."""
        origin, covered = self.origin, self.whole.covered
        origin.judged, origin.logs_judged = self.now, len(self.logs)
        origin.last_line = covered[-1].end if covered else None
        if self.sees_the_beginning:
            origin.first_line = covered[0].start if covered else None
            origin.began_steadily = bool(covered) and self._began_steadily()
        recent = [log for log in self.logs if log.span.end >= covered[-1].end - SERVED_BEFORE]
        origin.source_ids = sorted({log.source_id for log in recent if log.source_id})

    def find_gaps(self) -> list[Gap]:
        silences, common_holes = self._judge_all_logs()
        vhost_holes = list(self._judge_each_vhost(silences))
        holes = [hole for hole in common_holes if not _is_due_to_vhosts(hole, vhost_holes)]
        holes += self._holes_before_the_first_line() + vhost_holes
        elsewhere = self._logs_elsewhere(holes)
        gaps = []
        for hole in holes:
            for span in self._owed_parts(hole, elsewhere):
                gaps += self.explanations.apply_to(self._as_gap(hole, span))
        return gaps

    def _began_steadily(self) -> bool:
        first_line = self.whole.covered[0].start
        return self.whole.is_promised or self.whole.habit_around(Span(first_line, first_line)).is_steady

    def _judge_all_logs(self) -> tuple[list[Span], list[Hole]]:
        """Return the times in which the origin as a whole was silent, and the holes among them."""
        silences, holes = [], []
        given_names = {log.given_name for log in self.logs}
        # One vhost's empty file among many says nothing of the others.
        empty_names = {"", *given_names} if len(given_names) == 1 else {""}
        for pause in self.whole.pauses():
            habit = self.whole.habit_around(pause)
            if pause.end != FOREVER and not self._is_suspect(pause, self.whole, habit):
                continue
            silences.append(pause)
            if pause.start < self.since:
                continue
            vouched = self.signs.empty_within(pause, empty_names)
            if habit.daily_lines < BUSY_ORIGIN:
                vouched += self.signs.watched_within(pause, self.signs.watched, vouched)
            for span in subtract_spans(pause, vouched):
                is_due = span.end == FOREVER and self.whole.is_due_at_once(habit)
                if is_due or self._is_suspect(span, self.whole, habit):
                    served = self._routes_served(Span(pause.start - SERVED_BEFORE, pause.start), span)
                    holes.append(Hole(None, span, pause.start, self.whole, habit, served))
        return silences, holes

    def _holes_before_the_first_line(self) -> list[Hole]:
        """Staff may have said that a server was in service before its first log."""
        starts = [period.start for period in self.periods if period.start]
        if not (starts and self.sees_the_beginning):
            return []
        if not self.logs:
            habit = Habit(0, 0, 0, 0, is_established=False)
            return [Hole(None, Span(min(starts), FOREVER), None, self.whole, habit, [])]
        first_line = self.logs[0].span.start
        if first_line <= min(starts):
            return []
        pause = Span(min(starts), first_line)
        habit = self.whole.habit_around(Span(first_line, first_line))
        served = self._routes_served(Span(first_line, first_line + SERVED_BEFORE), pause)
        parts = subtract_spans(pause, self.signs.empty_within(pause, [""]))
        return [Hole(None, span, None, self.whole, habit, served) for span in parts if span.length >= habit.graze]

    def _judge_each_vhost(self, silences: list[Span]) -> Iterator[Hole]:
        """A vhost in a shared log has no file that could be missing, so only those with their own are judged."""
        own_logs: dict[int, list[Delivery]] = defaultdict(list)
        for log in self.logs:
            if log.own_vhost:
                own_logs[log.own_vhost].append(log)
        shared_logs: dict[int, list[Delivery]] = defaultdict(list)
        for log in self.logs:
            if own_logs and not log.own_vhost:
                for vhost_id in self.routes.vhosts_among(log.route_ids) & own_logs.keys():
                    shared_logs[vhost_id].append(log)
        for vhost_id, own in own_logs.items():
            yield from self._judge_vhost(vhost_id, own, shared_logs[vhost_id], silences)

    def _judge_vhost(
        self, vhost_id: int, own: list[Delivery], shared: list[Delivery], silences: list[Span]
    ) -> Iterator[Hole]:
        series = _series_of(own + shared, own, is_promised=False)
        last_lines = {log.span.end for log in own}
        given_names = {log.given_name for log in own}
        for pause in series.pauses():
            if pause.start < self.since or pause.start not in last_lines:
                continue
            habit = series.habit_around(pause)
            if not self._is_suspect(pause, series, habit):
                continue
            vouched = self.signs.empty_within(pause, given_names)
            if habit.daily_lines < BUSY_VHOST:
                vouched += self.signs.watched_within(pause, given_names, vouched)
            for span in subtract_spans(pause, vouched):
                # While none of the origin's logs arrives, the gap is the origin's and not this vhost's.
                common = silences
                if span.length >= ABOUT_A_DAY:  # shorter ones are what its missing file leaves between the others
                    common = [silence for silence in silences if silence.length >= ABOUT_A_DAY]
                alone = max((part.length for part in subtract_spans(span, common)), default=timedelta())
                is_its_own = alone >= 18 * HOUR or series.may_hide_a_file(alone, habit)
                if is_its_own and self._is_suspect(span, series, habit):
                    yield Hole(vhost_id, span, pause.start, series, habit, sorted(self.routes.of_vhost[vhost_id]))

    def _is_suspect(self, span: Span, series: Series, habit: Habit) -> bool:
        return series.may_hide_a_file(span.until(self.now).length, habit)

    def _routes_served(self, time: Span, hole: Span) -> list[int]:
        """Return the names in the logs of that time, but for vhosts that had ended, or whose own files were empty."""
        served: set[int] = set()
        latest: dict[int, Delivery] = {}
        for log in self.logs:
            if log.span.end >= time.start and log.span.start <= time.end:
                served.update(log.route_ids)
                if log.own_vhost:
                    latest[log.own_vhost] = log
        for vhost_id, log in latest.items():
            has_ended = self.explanations.has_ended(vhost_id, Span(log.span.end, hole.end))
            if has_ended or self._was_seen_empty(log.given_name, hole):
                served.difference_update(self.routes.of_vhost[vhost_id])
        return sorted(served)

    def _was_seen_empty(self, given_name: str, hole: Span) -> bool:
        """Whether a vhost's own empty files account for a hole that has ended, but for the hours at its edges."""
        empty = self.signs.empty_within(hole, [given_name])
        return bool(empty) and all(part.length < 18 * HOUR for part in subtract_spans(hole, empty))

    def _may_have_moved(self, hole: Hole) -> bool:
        """A named server owes its logs whatever others deliver. A vhost or a source may have been taken over."""
        if hole.vhost_id is None and self.origin.server_id:
            return False
        return hole.span.until(self.now).length >= HOUR

    def _logs_elsewhere(self, holes: list[Hole]) -> dict[int, list[Delivery]]:
        """Return other origins' logs from around these holes, by each route that they share with one."""
        holes = [hole for hole in holes if self._may_have_moved(hole)]
        wanted = {route for hole in holes for route in hole.route_ids}
        by_route: dict[int, list[Delivery]] = defaultdict(list)
        if not wanted:
            return by_route
        logs = deliveries.counted_logs().exclude(deliveries.coming_from(self.origin))
        logs = logs.filter(
            covers_until__gte=min(hole.span.start for hole in holes) - SERVED_BEFORE,
            covers_from__lte=max(hole.span.start for hole in holes) + REACH,
            route_ids__overlap=sorted(wanted),
        )
        for log in deliveries.read_deliveries(logs, self.routes):
            for route in wanted.intersection(log.route_ids):
                by_route[route].append(log)
        return by_route

    def _owed_parts(self, hole: Hole, elsewhere: dict[int, list[Delivery]]) -> list[Span]:
        """Return what is left of a hole without the times that others took over, or that were out of service."""
        parts = [hole.span]
        if self._may_have_moved(hole):
            others = {id(log): log for route in hole.route_ids for log in elsewhere.get(route, [])}
            parts = subtract_spans(hole.span, self._taken_over(hole, list(others.values())))
        if self.periods:
            service = [Span(period.start or EVER, period.end or FOREVER) for period in self.periods]
            idle = subtract_spans(Span(EVER, FOREVER), service)
            parts = [piece for part in parts for piece in subtract_spans(part, idle)]
        if hole.vhost_id:
            idle = self.explanations.times_out_of_service(self.whole)
            parts = [piece for part in parts for piece in subtract_spans(part, idle)]
        if parts == [hole.span]:
            return parts
        if hole.vhost_id is None and self.origin.server_id:
            return [part for part in parts if part.length >= hole.habit.graze]
        return [part for part in parts if self._is_suspect(part, hole.series, hole.habit)]

    def _taken_over(self, hole: Hole, others: list[Delivery]) -> list[Span]:
        """Return the times of a hole in which other origins deliver in this one's place."""
        taken = []
        first_lines: dict[OriginKey, datetime] = {}
        for log in others:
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
        earliest = max(hole.span.start - HANDOVER, hole.series.covered[0].start + DAY)
        taken += [Span(first_line, FOREVER) for first_line in first_lines.values() if first_line >= earliest]
        return taken

    def _as_gap(self, hole: Hole, span: Span) -> Gap:
        gap = Gap(origin=self.origin, vhost_id=hole.vhost_id, start=span.start, end=span.end)
        gap.last_line, gap.graze, gap.route_ids = hole.last_line, hole.habit.graze, hole.route_ids
        if self.origin.takes_the_rest and not self._came_live(hole):
            # Old logs that somebody loaded once promise no more. Only their own month is known to be short.
            gap.awaited, gap.graze = False, WHOLE_DAYS
            if span.end == FOREVER:
                gap.end = months.end_of_month(span.start)
        elif span.end == FOREVER:
            gap.end = None
        return gap

    def _came_live(self, hole: Hole) -> bool:
        return any(log.came_live for log in self.logs if log.span.end == hole.last_line)


def _is_due_to_vhosts(hole: Hole, vhost_holes: list[Hole]) -> bool:
    """Whether a short hole is a lull of the small vhosts, which stands out as a busy one's file is missing."""
    if hole.span.length >= ABOUT_A_DAY:
        return False
    # After some weeks without a vhost, the origin's habit no longer counts its lines.
    absent = [own for own in vhost_holes if own.span.overlaps(hole.span)]
    lost_rate = sum(own.habit.rate for own in absent if hole.span.start - own.span.start < HABIT_BEFORE)
    if not lost_rate:
        return False
    habit_of_the_rest = replace(hole.habit, rate=max(0, hole.habit.rate - lost_rate))
    return not hole.series.may_hide_a_file(hole.span.length, habit_of_the_rest)


def _series_of(logs: list[Delivery], counted: list[Delivery], *, is_promised: bool) -> Series:
    stretches = [stretch for log in counted for stretch in log.stretches]
    return Series([log.span for log in logs], stretches, is_promised=is_promised)


def _without_stray_logs(logs: list[Delivery]) -> list[Delivery]:
    """Leave out a first file of a few lines that is dated years before the rest, as by a clock that was not set."""
    lines = 0
    first = 0
    for number, log in enumerate(logs[:-1]):
        lines += sum(stretch.lines for stretch in log.stretches)
        if lines >= SOME_LINES:
            break
        if logs[number + 1].span.start - log.span.end > YEAR:
            first = number + 1
    return logs[first:]
