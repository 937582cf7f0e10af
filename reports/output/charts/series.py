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
_LONG_LABEL = 10  # characters. Longer labels need twice the room
_ROUND_STEPS = (1, 1.5, 2, 2.5, 3, 4, 5, 6, 8)  # times a power of ten, these make round gaps between grid lines


@dataclass
class Point:
    """One time in a chart."""

    key: str
    label: str  # under the axis
    title: str  # in the tooltip
    value: float | None  # a share or a mean has none on a day without visits
    link: str = ""
    unfinished: bool = False  # it runs until today or later
    notes: list[str] = field(default_factory=list)
    earlier: "Point | None" = None  # what it is compared with
    beside: "Point | None" = None  # the same time in another chart
    # `lay_out_chart` fills in the rest. Positions are percentages of the chart, from its top left corner.
    text: str = ""
    left: float = 0
    x: float = 0
    y: float = 0
    labelled: bool = False


@dataclass
class Chart:
    """A laid-out chart. Its methods give the template what it draws."""

    title: str
    points: list[Point]
    grid: list[tuple[float, str]]  # height and label, from the top
    width: float  # of each point's column
    columns: bool = False
    zero: float = 100  # its height, which is not the bottom if a value is negative
    measure: str = ""  # its title
    beside: "Chart | None" = None  # drawn as a line, with its scale on the right

    def detailed(self) -> list[Point]:
        """List the points that get a tooltip: all of them, or none if they are too many."""
        if len(self.points) > MOST_DETAILED:
            return []
        return self.points

    def column_width(self) -> float:
        return round(min(self.width * 0.7, 8), 3)

    def tip_height(self) -> int:
        """Return the tooltip's height in pixels, with room for the lines of any comparison."""
        height = 46
        if any(point.earlier for point in self.points):
            height += 40
        if self.beside:
            height += 20
        return height

    def ticks(self) -> list[Point]:
        """List the points whose labels stand under the axis."""
        return [point for point in self.points if point.labelled]

    def outline(self) -> str:
        """Trace the area between the line and zero, as SVG points."""
        known = [point for point in self.points if point.value is not None] or self.points
        return f"{known[0].x},{self.zero:g} {_trace(known)} {known[-1].x},{self.zero:g}"

    def line(self) -> str:
        """Trace the times that are over, as SVG points."""
        return _trace(self.points[: self._count_finished()])

    def dashed_line(self) -> str:
        """Trace the times that are still running, from the last one that is over."""
        return _trace(self.points[max(0, self._count_finished() - 1) :])

    def earlier_line(self) -> str:
        """Trace the period that the chart is compared with."""
        return _trace([point.earlier for point in self.points if point.earlier])

    def _count_finished(self) -> int:
        return sum(not point.unfinished for point in self.points)


def make_points(section: Section, query: Query, measure: str) -> list[Point]:
    """Make the points of a section by time, also for the times at which nothing happened."""
    values = {row["key"]: row[measure] or 0 for row in section.rows}
    keys = []
    if section.kind.axis:
        keys = section.kind.axis(query.first, query.last)
    if not keys:  # the range has too many times to list the empty ones
        keys = list(values)
    points = []
    for key in keys:
        title = section.labels({"key": key})[0]
        label = title[:3] if section.kind.name == "weekday" else title
        points.append(Point(key, label, title, values.get(key, 0)))
    return points


def lay_out_chart(title: str, points: list[Point], measure: str, *, columns: bool = False) -> Chart:
    """Choose a scale for the points, give each its position and text, and return the chart.

    `columns` asks for columns rather than a line, if the points are few enough.
    """
    unit = units.COLUMNS[measure]
    values = [each.value or 0 for point in points for each in _list_with_earlier(point)]
    top, gap = _choose_scale(min(0, *values), max(0, *values), whole=unit.written is not units.figure)
    span = gap * GRID_LINES
    width = 100 / len(points)
    label_every = math.ceil(len(points) / MOST_LABELS)
    if max(len(point.label) for point in points) > _LONG_LABEL:
        label_every *= 2

    for index, point in enumerate(points):
        point.left = round(index * width, 3)
        point.labelled = index % label_every == 0
        for each in _list_with_earlier(point):
            each.x = round((index + 0.5) * width, 3)
            each.y = round(100 * (top - (each.value or 0)) / span, 3)
            each.text = units.amount(each.value, measure)

    grid = [(100 * n / GRID_LINES, unit.on_axis(round(top - gap * n, 9))) for n in range(GRID_LINES + 1)]
    if len(points) == 1:  # one point makes no line
        columns = True
    elif len(points) > MOST_COLUMNS:
        columns = False
    zero = round(100 * top / span, 3)
    return Chart(title, points, grid, round(width, 3), columns, zero, str(unit.title))


def _list_with_earlier(point: Point) -> list[Point]:
    if point.earlier:
        return [point, point.earlier]
    return [point]


def add_second_chart(chart: Chart, other: Chart) -> Chart:
    """Draw another chart over the same times into this one, as a line.

    This one becomes columns, so that a time without a value shows as such.
    """
    for point, same in zip(chart.points, other.points, strict=True):
        point.beside = same
    return replace(chart, columns=True, beside=other)


def _trace(points: list[Point]) -> str:
    return " ".join(f"{point.x},{point.y}" for point in points if point.value is not None)


def _choose_scale(low: float, high: float, *, whole: bool) -> tuple[float, float]:
    """Return the top of an axis from `low` to `high`, and the gap between its lines. One line lies at zero.

    The gap is the smallest round number that fits, and a whole number if `whole`.
    """
    least = (high - low) / GRID_LINES
    if whole or high == low:
        least = max(least, 1)
    exponent = math.floor(math.log10(least))
    round_gaps = [step * 10**power for power in (exponent, exponent + 1) for step in _ROUND_STEPS]

    def fits(gap: float) -> bool:
        if whole and gap % 1:
            return False
        return math.ceil(high / gap) - math.floor(low / gap) <= GRID_LINES

    gap = next(filter(fits, round_gaps))
    lines_above_zero = GRID_LINES + math.floor(low / gap)
    return float(gap * lines_above_zero), float(gap)
