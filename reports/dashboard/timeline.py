"""The dashboard's main chart: a point for each hour, day, month or year of the period."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import date, datetime
from zoneinfo import ZoneInfo

from django.utils.formats import date_format
from django.utils.functional import Promise
from django.utils.translation import gettext_lazy as _

from ingest.counting.dimensions import MEASURES
from reports.dashboard.selection import Selection
from reports.engine.query import Query
from reports.engine.report import TOTALS, Report
from reports.models import Note
from reports.output.charts import series
from reports.output.charts.series import Chart, Point
from reports.wording import periods, units

MOST_DAYS_BY_DAY = 186  # half a year
MOST_DAYS_BY_MONTH = 3660  # ten years
MOST_YEARS = 100  # a longer range shows only the years that have data


@dataclass(frozen=True)
class TimeStep:
    """How much time one point of the chart stands for."""

    section: str
    title: str | Promise
    months: int = 0
    key_length: int = 0  # a point's key is so many characters of a day written as 2026-03-01
    label: str | Promise = ""  # the date format under the axis
    name: str | Promise = ""  # the date format in the tooltip


HOUR = TimeStep("hour_of_day", _("%(measure)s by hour"))
DAY = TimeStep("daily", _("%(measure)s by day"), months=0, key_length=10, label=_("j M"), name=_("D j M Y"))
MONTH = TimeStep("monthly", _("%(measure)s by month"), months=1, key_length=7, label=_("M Y"), name=_("F Y"))
YEAR = TimeStep("yearly", _("%(measure)s by year"), months=12, key_length=4, label="Y", name="Y")


def choose_step(asked: Query) -> TimeStep:
    if asked.days == 1:
        return HOUR
    if asked.days <= MOST_DAYS_BY_DAY:
        return DAY
    if asked.days <= MOST_DAYS_BY_MONTH:
        return MONTH
    return YEAR


def choose_measure(chosen: str | None, step: TimeStep) -> str:
    """Return the measure to plot: the chosen one, or the nearest that exists for this step."""
    measure = chosen if chosen and chosen in units.HEADLINE else "visitors"
    if step is not HOUR or measure in MEASURES:
        return measure
    # Distinct counts and the lengths of visits are kept only by the day.
    if measure == "hosts":
        return "requests"
    return "visits"


def draw_chart(selection: Selection, report: Report, earlier: Report | None, measure: str, notes: list[Note]) -> Chart:
    """Plot a measure over the report's period, with the earlier report's line and the pinned notes."""
    step = choose_step(report.query)
    points = _read_points(selection, report, measure, step)
    if earlier:
        attach_earlier(points, _read_points(selection, earlier, measure, step))
    if step is not HOUR:
        for point in points:
            point.notes = [note.text for note in notes if note.day.isoformat().startswith(point.key)]
    return series.lay_out_chart(step.title % {"measure": units.COLUMNS[measure].title}, points, measure)


def attach_earlier(points: list[Point], earlier_points: list[Point]) -> None:
    """Give each point the one at the same position in the earlier period."""
    for point, earlier in zip(points, earlier_points, strict=False):
        point.earlier = earlier


def lay_out_axis(selection: Selection, asked: Query) -> list[Point]:
    """Return the points that the main chart has for this query, without values."""
    step = choose_step(asked)
    if step is HOUR:
        return [Point(f"{hour:02}", "", f"{hour:02}:00", None) for hour in range(24)]
    years_with_data = {str(day.year): None for day in selection.data or ()}
    return list(_make_points(selection, asked, years_with_data, None, step))


def _read_points(selection: Selection, report: Report, measure: str, step: TimeStep) -> list[Point]:
    if step is HOUR:
        return _read_hours(selection, report, measure)
    values = {row["key"]: row[measure] for row in report.sections[step.section].rows}
    lacking = 0 if measure in TOTALS else None  # without traffic a count is 0, but a share or a mean has no value
    return list(_make_points(selection, report.query, values, lacking, step))


def _read_hours(selection: Selection, report: Report, measure: str) -> list[Point]:
    """Return the points of one day. An hour that has not begun for any of the sites has no value."""
    day = report.query.first
    points = series.make_points(report.sections[HOUR.section], report.query, measure)
    zones = {grant.vhost.zone for grant in selection.grants}
    latest_hour = max(f"{datetime.now(ZoneInfo(zone)):%F %H}" for zone in zones)
    for point in points:
        point.title = f"{date_format(day, str(DAY.label))}, {point.label}"
        if not point.value and f"{day} {point.key}" > latest_hour:
            point.value = None
    return points


def _make_points(
    selection: Selection, asked: Query, values: dict, lacking: int | None, step: TimeStep
) -> Iterator[Point]:
    """Yield a point for each day, month or year of the query. One whose key is not in `values` gets `lacking`."""
    first = asked.first
    last = asked.last
    if step is YEAR and last.year - first.year > MOST_YEARS:
        years = [int(key) for key in values] or [selection.today.year]
        first = date(min(years), 1, 1)
        last = date(max(years), 12, 31)
    label_format = str(step.label)
    title_format = str(step.name)
    link_to_days = selection.make_days_linker()
    days: periods.Range | None = _find_step_around(first, step)
    while days and days[0] <= last:
        start, end = days
        key = start.isoformat()[: step.key_length]
        yield Point(
            key=key,
            label=date_format(start, label_format),
            title=date_format(start, title_format),
            value=values.get(key, lacking),
            link=link_to_days((max(start, first), min(end, last))),
            unfinished=end >= selection.today,
        )
        days = periods.step_range(start, end, 1)


def _find_step_around(day: date, step: TimeStep) -> periods.Range:
    """Return the first and last day of the day, month or year that this day is in."""
    if not step.months:
        return day, day
    months_into_step = (day.month - 1) % step.months
    start = periods.month_start(day, -months_into_step)
    return start, periods.month_end(start, step.months - 1)
