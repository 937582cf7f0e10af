"""A chart over time, laid out in percentages so that one SVG fits any width."""

import math
from dataclasses import dataclass, field

from reports import units
from reports.query import Query
from reports.report import Section

GRID_LINES = 4
MOST_LABELS = 8
MOST_DETAILED = 400  # points that each get a tooltip
MOST_COLUMNS = 31


@dataclass
class Point:
    key: str
    label: str  # under the axis
    title: str  # in the tooltip
    value: float | None  # a share or a mean has none on a day without visits
    link: str = ""
    unfinished: bool = False  # it runs until today or later
    notes: list[str] = field(default_factory=list)
    earlier: "Point | None" = None  # what it is compared with
    text: str = ""
    left: float = 0
    x: float = 0
    y: float = 0
    labelled: bool = False


@dataclass
class Chart:
    title: str
    points: list[Point]
    grid: list[tuple[float, str]]  # height and label, from the top
    width: float  # of each point's column
    columns: bool = False

    def detailed(self) -> list[Point]:
        return self.points if len(self.points) <= MOST_DETAILED else []

    def column_width(self) -> float:
        return round(min(self.width * 0.7, 8), 3)

    def ticks(self) -> list[Point]:
        return [point for point in self.points if point.labelled]

    def outline(self) -> str:
        known = [point for point in self.points if point.value is not None] or self.points
        return f"{known[0].x},100 {_path(known)} {known[-1].x},100"

    def line(self) -> str:
        return _path(self.points[: self._finished()])

    def dashed_line(self) -> str:
        return _path(self.points[max(0, self._finished() - 1) :])

    def earlier_line(self) -> str:
        return _path([point.earlier for point in self.points if point.earlier])

    def _finished(self) -> int:
        return sum(not point.unfinished for point in self.points)


def points_of(section: Section, query: Query, measure: str) -> list[Point]:
    """Of a section by time, with a point also where nothing happened."""
    values = {row["key"]: row[measure] or 0 for row in section.rows}
    keys = section.kind.axis(query.first, query.last) if section.kind.axis else []
    names = [(key, section.labels({"key": key})[0]) for key in keys or values]
    return [
        Point(key, name[:3] if section.kind.name == "weekday" else name, name, values.get(key, 0))
        for key, name in names
    ]


def laid_out(title: str, points: list[Point], measure: str, *, columns: bool = False) -> Chart:
    top = max(each.value or 0 for point in points for each in (point, point.earlier) if each)
    gap = _round_up(top / GRID_LINES)
    width, every = 100 / len(points), math.ceil(len(points) / MOST_LABELS)
    if max(len(point.label) for point in points) > 10:
        every *= 2
    for index, point in enumerate(points):
        point.left, point.labelled = round(index * width, 3), index % every == 0
        for each in filter(None, [point, point.earlier]):
            each.x = round((index + 0.5) * width, 3)
            each.y = round(100 - 100 * (each.value or 0) / (gap * GRID_LINES), 3)
            each.text = units.amount(each.value, measure)
    name = units.COLUMNS[measure].on_axis
    grid = [(100 * n / GRID_LINES, name(gap * (GRID_LINES - n))) for n in range(GRID_LINES + 1)]
    return Chart(title, points, grid, round(width, 3), len(points) == 1 or (columns and len(points) <= MOST_COLUMNS))


def _path(points: list[Point]) -> str:
    return " ".join(f"{point.x},{point.y}" for point in points if point.value is not None)


def _round_up(value: float) -> float:
    """The next whole number that looks round on an axis."""
    power = 10 ** math.floor(math.log10(max(value, 1)))
    steps = (1, 1.5, 2, 2.5, 3, 4, 5, 6, 8, 10)
    return float(next(step * power for step in steps if step * power >= value and step * power % 1 == 0))
