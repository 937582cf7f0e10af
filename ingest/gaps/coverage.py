"""Telling a missing file from a quiet time, in the logs of one origin or of one of its vhosts. No Django here.

docs/nightly.md gives these rules in words.
"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta
from functools import cached_property
from itertools import pairwise
from statistics import median, median_high
from typing import NamedTuple

from ingest.gaps.spans import FOREVER, Span, each_day, merge_spans, midnight

MINUTE, HOUR, DAY = timedelta(minutes=1), timedelta(hours=1), timedelta(1)
ABOUT_A_DAY = timedelta(hours=23, minutes=30)
WHOLE_DAYS = timedelta(hours=22)  # as a graze: the day of the first or last line is not part of the gap
YEAR = timedelta(365)
SHORTEST_HOLE = timedelta(minutes=10)
LONG_SILENCE = timedelta(14)
LONGEST_SILENCE_OF_A_SERVER = timedelta(30)
HABIT_BEFORE, HABIT_AFTER = timedelta(28), timedelta(14)  # the days around a pause that tell what is usual
UNSET_CLOCKS_UNTIL = datetime(2002, 1, 1, tzinfo=UTC)  # most start at 1970 or 2000
MOST_STRAY_RUNS = 3
FEW_LINES, SOME_LINES, PLENTY_OF_LINES, MANY_LINES = 15, 20, 200, 2000


class Stretch(NamedTuple):
    """Lines of one log, from the first to the last."""

    span: Span
    lines: int


def drop_stray_ends(stretches: list[Stretch]) -> list[Stretch]:
    """Leave out a few lines at either end that are dated far from the rest, as by a clock that was not set yet."""
    runs: list[list[Stretch]] = []
    for stretch in sorted(stretches):
        if runs and stretch.span.start - runs[-1][-1].span.end < ABOUT_A_DAY:
            runs[-1].append(stretch)
        else:
            runs.append([stretch])
    totals = [_add_up(run) for run in runs]
    first, last = 0, len(runs)
    for count in range(1, min(MOST_STRAY_RUNS, len(runs) - 1) + 1):
        if _are_stray(totals[:count], totals[count:]):
            first = count
    for count in range(1, min(MOST_STRAY_RUNS, len(runs) - first - 1) + 1):
        if _are_stray(totals[-count:], totals[first:-count]):
            last = len(runs) - count
    return [stretch for run in runs[first:last] for stretch in run]


def _add_up(stretches: list[Stretch]) -> Stretch:
    return Stretch(Span(stretches[0].span.start, stretches[-1].span.end), sum(each.lines for each in stretches))


def _are_stray(runs: list[Stretch], other_runs: list[Stretch]) -> bool:
    """Whether the runs of lines at one end of a log lie further off than its other runs' pace explains."""
    end, body = _add_up(runs), _add_up(other_runs)
    pause = max(body.span.start - end.span.end, end.span.start - body.span.end)
    if pause > YEAR:
        return end.lines < body.lines or end.span.end < UNSET_CLOCKS_UNTIL
    if 4 * end.lines > body.lines or any(run.span.length >= DAY for run in runs):
        return False
    if any(3 * (after.span.start - before.span.end) > pause for before, after in pairwise(other_runs)):
        return False
    return body.lines * (pause / max(body.span.length, DAY)) >= SOME_LINES


@dataclass(frozen=True)
class Habit:
    """How a series of logs behaves in the weeks around a pause."""

    daily_lines: float  # on a day that has any
    active_days: int
    silent_days: int
    rate: float  # lines a second, while a log is being written
    is_established: bool  # there is more to go by than one burst of lines
    usual_pause: timedelta = timedelta()  # the part of each day in which it writes nothing

    @property
    def silent_share(self) -> float:
        return self.silent_days / max(1, self.active_days + self.silent_days)

    @property
    def is_steady(self) -> bool:
        """Whether it has lines every day. A busy one's silent days are more likely other missing files."""
        if not self.is_established:
            return False
        if self.daily_lines >= PLENTY_OF_LINES:
            return self.silent_share <= 0.5
        return self.daily_lines >= 5 and self.silent_share <= 0.2

    @property
    def is_known_to_be_quiet(self) -> bool:
        has_history = self.active_days + self.silent_days >= 7
        return has_history and self.silent_share > 0.25 and self.daily_lines < SOME_LINES

    @property
    def graze(self) -> timedelta:
        """How much of a day must be lacking for that day to have a gap."""
        if not self.rate:
            return 6 * HOUR
        some_lines = min(6 * HOUR, timedelta(seconds=SOME_LINES / self.rate))
        return max(MINUTE, some_lines, min(self.usual_pause, WHOLE_DAYS))

    def lines_in(self, length: timedelta) -> float:
        return self.rate * length.total_seconds()


class Series:
    """The logs that follow each other from one origin, or for one of its vhosts.

    A named server `is_promised`: it owes every day unless it is known to be quiet. Any other series owes a day only
    once its own lines have shown that it is steady.
    """

    def __init__(self, logs: list[Span], stretches: list[Stretch], *, is_promised: bool) -> None:
        self.logs = logs
        self.stretches = stretches
        self.is_promised = is_promised
        self.covered = merge_spans(logs)

    def pauses(self) -> Iterator[Span]:
        """Yield the times between logs that are worth a look, and the endless one after the last."""
        for before, after in pairwise(self.covered):
            if after.start - before.end >= SHORTEST_HOLE:
                yield Span(before.end, after.start)
        if self.covered:
            yield Span(self.covered[-1].end, FOREVER)

    def habit_around(self, pause: Span) -> Habit:
        first = max(self.covered[0].start, pause.start - HABIT_BEFORE).date()
        days = set(each_day(first, pause.start.date()))
        if pause.end != FOREVER:
            days.update(each_day(pause.end.date(), min(self.covered[-1].end, pause.end + HABIT_AFTER).date()))
        lines = [self._lines_by_day[day] for day in days if day in self._lines_by_day]
        seconds = sum(self._seconds_by_day.get(day, 0) for day in days)
        return Habit(
            daily_lines=median_high(lines or [0]),
            active_days=len(lines),
            silent_days=len(days) - len(lines),
            rate=sum(lines) / max(seconds, HOUR.total_seconds()),
            is_established=len(lines) >= 3 or seconds >= 12 * 3600 or (len(lines) == 2 and self._lasts_overnight),
            usual_pause=timedelta() if self.is_promised else self._usual_pause,
        )

    def is_due_at_once(self, habit: Habit) -> bool:
        """Whether a day lacks something as long as no line from after its end has arrived."""
        if self.is_promised:
            return not habit.is_known_to_be_quiet
        return habit.is_steady and habit.daily_lines >= PLENTY_OF_LINES and self._usual_pause < HOUR

    def may_hide_a_file(self, length: timedelta, habit: Habit) -> bool:
        """Whether a silence of this length is more than the series' habits explain."""
        if self.is_promised and not habit.is_known_to_be_quiet:
            return length >= ABOUT_A_DAY or self._may_hide_part_of_a_day(length, habit, SOME_LINES)
        if self.is_promised and length >= LONGEST_SILENCE_OF_A_SERVER:
            return True
        if not habit.is_steady:
            usual_lines = habit.daily_lines * (1 - habit.silent_share) * LONG_SILENCE.days
            return length >= LONG_SILENCE and habit.active_days >= 7 and usual_lines >= 100
        unusual = length - self._usual_pause
        if unusual >= ABOUT_A_DAY:
            return habit.daily_lines * (unusual / ABOUT_A_DAY) >= FEW_LINES
        return self._usual_pause < HOUR and self._may_hide_part_of_a_day(length, habit, PLENTY_OF_LINES)

    def _may_hide_part_of_a_day(self, length: timedelta, habit: Habit, lines_of_an_hourly_file: int) -> bool:
        lines = habit.lines_in(length)
        if length >= 18 * HOUR and lines >= PLENTY_OF_LINES:
            return True
        if length >= HOUR and lines >= lines_of_an_hourly_file and self._rotates_hourly:
            return True
        return length >= SHORTEST_HOLE and lines >= MANY_LINES

    @cached_property
    def _rotates_hourly(self) -> bool:
        return median(log.length.total_seconds() for log in self.logs) <= 3700

    @cached_property
    def _lasts_overnight(self) -> bool:
        return self.covered[-1].end - self.covered[0].start >= 12 * HOUR

    @cached_property
    def _usual_pause(self) -> timedelta:
        """The part of each day in which it writes nothing, as an office's site at night."""
        longest_run = max(run.length for run in merge_spans(self.covered, slack=HOUR))
        return max(timedelta(), DAY - longest_run)

    @cached_property
    def _lines_by_day(self) -> dict[date, float]:
        lines: dict[date, float] = defaultdict(float)
        for stretch in self.stretches:
            for day, share in _share_out(stretch.span):
                lines[day] += stretch.lines * share
        return dict(lines)

    @cached_property
    def _seconds_by_day(self) -> dict[date, float]:
        seconds: dict[date, float] = defaultdict(float)
        for span in self.covered:
            for day, share in _share_out(span):
                seconds[day] += span.length.total_seconds() * share
        return seconds


def _share_out(span: Span) -> Iterator[tuple[date, float]]:
    """Yield each UTC day of a span, with the share of the span that lies in it."""
    if span.start.date() == span.end.date():
        yield span.start.date(), 1
        return
    for day in each_day(span.start.date(), span.end.date()):
        start = midnight(day, UTC)
        part = span.within(Span(start, start + DAY))
        if part.length:
            yield day, part.length / span.length
