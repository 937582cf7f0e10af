"""The time chart, laid out in percentages so that one SVG fits any width."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import date

from django.utils.formats import date_format
from django.utils.translation import gettext as _

from reports import units
from reports.dashboard import periods
from reports.dashboard.selection import Selection
from reports.query import Query
from reports.report import Report

GRID_LINES = 4
MOST_LABELS = 8
MOST_YEARS = 100


@dataclass
class Point:
    label: str  # under the axis
    title: str  # in the tooltip
    value: int
    link: str = ""
    text: str = ""
    left: float = 0
    x: float = 0
    y: float = 0
    labelled: bool = False
    unfinished: bool = False  # it runs until today or later


@dataclass
class Chart:
    title: str
    points: list[Point]
    grid: list[tuple[float, str]]  # height and label, from the top
    width: float  # of each point's column

    def outline(self) -> str:
        return f"{self.points[0].x},100 {_path(self.points)} {self.points[-1].x},100"

    def line(self) -> str:
        return _path(self.points[: self._finished()])

    def dashed_line(self) -> str:
        return _path(self.points[max(0, self._finished() - 1) :])

    def _finished(self) -> int:
        return sum(not point.unfinished for point in self.points)


def _path(points: list[Point]) -> str:
    return " ".join(f"{point.x},{point.y}" for point in points)


def step_for(asked: Query) -> str:
    return "hour" if asked.days == 1 else "day" if asked.days <= 186 else "month" if asked.days <= 3660 else "year"


def plottable(measure: str | None, step: str) -> str:
    """Visitors and hosts are distinct counts, which are kept by the day."""
    measure = measure if measure and measure in units.MEASURE_TITLES else "visitors"
    return {"visitors": "visits", "hosts": "requests"}.get(measure, measure) if step == "hour" else measure


def chart(selection: Selection, report: Report, measure: str) -> Chart:
    step = step_for(report.query)
    points = hours(report, measure) if step == "hour" else list(_periods(selection, report, measure, step))
    titles = {
        "hour": _("%(measure)s by hour"),
        "day": _("%(measure)s by day"),
        "month": _("%(measure)s by month"),
        "year": _("%(measure)s by year"),
    }
    return laid_out(titles[step] % {"measure": units.MEASURE_TITLES[measure]}, points, measure)


def hours(report: Report, measure: str) -> list[Point]:
    values = {int(row["key"]): row[measure] for row in report.sections["hour_of_day"].rows}
    return [Point(f"{hour:02}:00", f"{hour:02}:00–{hour:02}:59", values.get(hour, 0)) for hour in range(24)]


def laid_out(title: str, points: list[Point], measure: str) -> Chart:
    gap = _round_up(max(point.value for point in points) / GRID_LINES)
    width, every = 100 / len(points), math.ceil(len(points) / MOST_LABELS)
    for index, point in enumerate(points):
        point.left = round(index * width, 3)
        point.x = round((index + 0.5) * width, 3)
        point.y = round(100 - 100 * point.value / (gap * GRID_LINES), 3)
        point.text = units.amount(point.value, measure)
        point.labelled = index % every == 0
    name = units.size if measure == "bytes" else units.short
    grid = [(100 * n / GRID_LINES, name(gap * (GRID_LINES - n))) for n in range(GRID_LINES + 1)]
    return Chart(title, points, grid, round(width, 3))


def _periods(selection: Selection, report: Report, measure: str, step: str) -> Iterator[Point]:
    first, last = report.query.first, report.query.last
    if step == "year" and last.year - first.year > MOST_YEARS:
        years = [day.year for day in report.timeline] or [selection.today.year]
        first, last = date(min(years), 1, 1), date(max(years), 12, 31)
    label, title = {"day": (_("j M"), _("D j M Y")), "month": (_("M Y"), _("F Y")), "year": ("Y", "Y")}[step]
    months = {"day": 0, "month": 1, "year": 12}[step]
    start = periods.month_start(first, -((first.month - 1) % months)) if months else first
    days: periods.Range | None = (start, periods.month_end(start, months - 1) if months else start)
    while days and days[0] <= last:
        value = report.timeline.get(days[0], {}).get(measure, 0)
        link = selection.link_to_days((max(days[0], first), min(days[1], last)))
        names = date_format(days[0], label), date_format(days[0], title)
        yield Point(*names, value, link, unfinished=days[1] >= selection.today)
        days = periods.stepped(*days, 1)


def _round_up(value: float) -> float:
    """The next whole number that looks round on an axis."""
    power = 10 ** math.floor(math.log10(max(value, 1)))
    steps = (1, 1.5, 2, 2.5, 3, 4, 5, 6, 8, 10)
    return float(next(step * power for step in steps if step * power >= value and step * power % 1 == 0))
