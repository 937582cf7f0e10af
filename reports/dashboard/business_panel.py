"""The dashboard's panel of business figures."""

from dataclasses import dataclass, replace

from django.utils.text import capfirst
from django.utils.translation import gettext as _

from reports.dashboard import timeline
from reports.dashboard.figures import Change, change
from reports.dashboard.selection import Selection
from reports.engine import report
from reports.engine.query import Query
from reports.engine.report import Row, Section
from reports.output.charts import series
from reports.output.charts.series import Chart, Point
from reports.wording import units

TOTALS, RATIO = "business", "per_1000_pages"


@dataclass
class Reading:
    text: str
    change: Change
    link: str
    plotted: bool


@dataclass
class Tile:
    row: Row
    value: Reading
    ratio: Reading | None
    uneven: tuple[int, int] | None  # the days that have it in the two periods, if a change may be due to that


@dataclass
class Panel:
    tiles: list[Tile]
    note: str
    chart: Chart | None
    list_link: str


def of(selection: Selection, asked: Query, traffic: Chart) -> Panel | None:
    """Only if the period has figures. `traffic` is the main chart, which they are plotted beside."""
    section = _section(asked, TOTALS)
    if not (rows := {row["key"]: row for row in section.rows}):
        return None
    ended, earlier = selection.ended(asked), selection.earlier(asked)
    now = rows if ended == asked else {row["key"]: row for row in _section(ended, TOTALS).rows}
    before = {row["key"]: row for row in _section(earlier, TOTALS).rows} if earlier else {}
    chosen = name if (name := selection.parameters.get("figure", "")) in rows else next(iter(rows))
    plotted = RATIO if selection.parameters.get("ratio") and rows[chosen][RATIO] is not None else "value"
    has_chart = timeline.step_for(asked) is not timeline.HOUR

    def reading(name: str, column: str) -> Reading:
        return Reading(
            units.amount(rows[name][column], column),
            change(now.get(name, {}).get(column), before.get(name, {}).get(column), column),
            selection.link(figure=name, ratio=1 if column == RATIO else None),
            has_chart and (name, column) == (chosen, plotted),
        )

    def tile(name: str, row: Row) -> Tile:
        days = now.get(name, {}).get("days", 0), before.get(name, {}).get("days", 0)
        ratio = None if row[RATIO] is None else reading(name, RATIO)
        return Tile(row, reading(name, "value"), ratio, days if all(days) and days[0] != days[1] else None)

    tiles = [tile(name, row) for name, row in rows.items()]
    chart = _chart(selection, asked, chosen, plotted, traffic) if has_chart else None
    return Panel(tiles, section.note, chart, selection.link(figure=None, ratio=None))


def _section(asked: Query, name: str) -> Section:
    return report.run(replace(asked, sections=(name,), totals=False)).sections[name]


def _chart(selection: Selection, asked: Query, figure: str, column: str, traffic: Chart) -> Chart:
    step = timeline.step_for(asked)

    def points(days: Query) -> list[Point]:
        rows = _section(days, f"{TOTALS}_{step.section}").rows
        values = {row["period"]: row[column] for row in rows if row["figure"] == figure}
        return [replace(point, value=values.get(point.key)) for point in timeline.axis(selection, days)]

    own = points(asked)
    if selection.comparison in ("previous", "year") and (earlier := selection.earlier(asked)):
        for point, before in zip(own, points(earlier), strict=False):
            point.earlier = before
    name = _("%(figure)s per 1,000 pages") % {"figure": figure} if column == RATIO else figure
    chart = series.laid_out(step.title % {"measure": capfirst(name)}, own, column)
    fits = [point.key for point in own] == [point.key for point in traffic.points]
    return series.with_beside(chart, traffic) if fits else chart
