"""A chart over time, laid out in percentages so that one SVG fits any width."""

import math
from dataclasses import dataclass, field, replace

from reports.engine.query import Query
from reports.engine.report import Section
from reports.wording import units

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
    beside: "Point | None" = None  # the same time in another chart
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
    zero: float = 100  # its height, which is not the bottom if a value is negative
    measure: str = ""  # its title
    beside: "Chart | None" = None  # drawn as a line, with its scale on the right

    def detailed(self) -> list[Point]:
        return self.points if len(self.points) <= MOST_DETAILED else []

    def column_width(self) -> float:
        return round(min(self.width * 0.7, 8), 3)

    def tip_height(self) -> int:
        return 46 + 40 * any(point.earlier for point in self.points) + 20 * bool(self.beside)

    def ticks(self) -> list[Point]:
        return [point for point in self.points if point.labelled]

    def outline(self) -> str:
        known = [point for point in self.points if point.value is not None] or self.points
        return f"{known[0].x},{self.zero:g} {_path(known)} {known[-1].x},{self.zero:g}"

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
    values = [each.value or 0 for point in points for each in (point, point.earlier) if each]
    top, gap = _scale(min(0, *values), max(0, *values), whole=units.COLUMNS[measure].written is not units.figure)
    width, every = 100 / len(points), math.ceil(len(points) / MOST_LABELS)
    if max(len(point.label) for point in points) > 10:
        every *= 2
    for index, point in enumerate(points):
        point.left, point.labelled = round(index * width, 3), index % every == 0
        for each in filter(None, [point, point.earlier]):
            each.x = round((index + 0.5) * width, 3)
            each.y = round(100 * (top - (each.value or 0)) / (gap * GRID_LINES), 3)
            each.text = units.amount(each.value, measure)
    name = units.COLUMNS[measure].on_axis
    grid = [(100 * n / GRID_LINES, name(round(top - gap * n, 9))) for n in range(GRID_LINES + 1)]
    columns = len(points) == 1 or (columns and len(points) <= MOST_COLUMNS)
    zero = round(100 * top / (gap * GRID_LINES), 3)
    return Chart(title, points, grid, round(width, 3), columns, zero, str(units.COLUMNS[measure].title))


def with_beside(chart: Chart, other: Chart) -> Chart:
    """The first as columns, so that a time without a value shows as such."""
    for point, same in zip(chart.points, other.points, strict=True):
        point.beside = same
    return replace(chart, columns=True, beside=other)


def _path(points: list[Point]) -> str:
    return " ".join(f"{point.x},{point.y}" for point in points if point.value is not None)


def _scale(low: float, high: float, *, whole: bool) -> tuple[float, float]:
    """The top of an axis and the gap between its lines, which look round and include zero."""
    least = max((high - low) / GRID_LINES, 1 if whole or high == low else 0)
    powers = [10 ** (math.floor(math.log10(least)) + more) for more in (0, 1)]
    gaps = (step * power for power in powers for step in (1, 1.5, 2, 2.5, 3, 4, 5, 6, 8))
    gap = next(
        gap for gap in gaps if math.ceil(high / gap) - math.floor(low / gap) <= GRID_LINES and not (whole and gap % 1)
    )
    return float(gap * (GRID_LINES + math.floor(low / gap))), float(gap)
