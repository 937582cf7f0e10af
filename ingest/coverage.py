"""Which stretches of time a server's logs lack. See docs/nightly.md for the reasoning. No Django here."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime, timedelta
from statistics import median
from typing import NamedTuple

MINUTE, HOUR, DAY = timedelta(minutes=1), timedelta(hours=1), timedelta(hours=23, minutes=30)
SOME_LINES, MANY_LINES = 20, 2000


class Span(NamedTuple):
    start: datetime
    end: datetime

    @property
    def length(self) -> timedelta:
        return self.end - self.start

    def within(self, other: "Span") -> "Span":
        start = max(self.start, other.start)
        return Span(start, max(start, min(self.end, other.end)))


@dataclass
class Coverage:
    holes: list[Span]
    rate: float  # lines a second

    @classmethod
    def of(cls, logs: list[tuple[Span, int]], quiet: Iterable[Span], whole: Span) -> "Coverage":
        """From each log's span and lines, and the spans in which the server is known to have been quiet."""
        spans = [span for span, _ in logs]
        written = sum((span.length for span in _merged(spans)), timedelta())
        found = cls([], sum(lines for _, lines in logs) / max(written, HOUR).total_seconds())
        hourly = bool(spans) and median(span.length.total_seconds() for span in spans) <= 3700
        edge = None
        for span in _merged([*spans, *quiet]):
            hole = Span(edge or min(whole.start, span.start), span.start)
            if edge is None or found._may_hide_a_file(hole, hourly):
                found.holes.append(hole)
            edge = span.end
        found.holes.append(Span(edge or whole.start, max(whole.end, edge or whole.end)))
        return found

    def lacking(self, span: Span) -> list[Span]:
        """A hole that merely grazes the span takes nothing from it."""
        parts = (hole.within(span) for hole in self.holes if hole.start < span.end and hole.end > span.start)
        return [
            part
            for part in parts
            if part.length >= MINUTE and (self._lines_in(part) >= SOME_LINES or part.length >= 6 * HOUR or part == span)
        ]

    def _may_hide_a_file(self, hole: Span, hourly: bool) -> bool:
        return (
            hole.length >= DAY
            or (hole.length >= 18 * HOUR and self._lines_in(hole) >= 10 * SOME_LINES)
            or (hourly and hole.length >= HOUR and self._lines_in(hole) >= SOME_LINES)
            or (hole.length >= 10 * MINUTE and self._lines_in(hole) >= MANY_LINES)
        )

    def _lines_in(self, span: Span) -> float:
        return self.rate * span.length.total_seconds()


def _merged(spans: list[Span]) -> list[Span]:
    merged: list[Span] = []
    for span in sorted(spans):
        if merged and span.start <= merged[-1].end:
            merged[-1] = Span(merged[-1].start, max(merged[-1].end, span.end))
        else:
            merged.append(span)
    return merged
