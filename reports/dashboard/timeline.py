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

MOST_YEARS = 100


@dataclass(frozen=True)
class Step:
    section: str
    title: str | Promise
    months: int = 0
    key_length: int = 0  # of a day written as 2026-03-01
    label: str | Promise = ""  # date formats
    name: str | Promise = ""


HOUR = Step("hour_of_day", _("%(measure)s by hour"))
DAY = Step("daily", _("%(measure)s by day"), 0, 10, _("j M"), _("D j M Y"))
MONTH = Step("monthly", _("%(measure)s by month"), 1, 7, _("M Y"), _("F Y"))
YEAR = Step("yearly", _("%(measure)s by year"), 12, 4, "Y", "Y")


def step_for(asked: Query) -> Step:
    return HOUR if asked.days == 1 else DAY if asked.days <= 186 else MONTH if asked.days <= 3660 else YEAR


def plottable(measure: str | None, step: Step) -> str:
    """Distinct counts and the lengths of visits are kept by the day."""
    measure = measure if measure and measure in units.HEADLINE else "visitors"
    if step is HOUR and measure not in MEASURES:
        return "requests" if measure == "hosts" else "visits"
    return measure


def chart(selection: Selection, report: Report, earlier: Report | None, measure: str, notes: list[Note]) -> Chart:
    step = step_for(report.query)
    points = _points(selection, report, measure, step)
    for point, before in zip(points, _points(selection, earlier, measure, step) if earlier else [], strict=False):
        point.earlier = before
    for point in points if step is not HOUR else []:
        point.notes = [note.text for note in notes if note.day.isoformat().startswith(point.key)]
    return series.laid_out(step.title % {"measure": units.COLUMNS[measure].title}, points, measure)


def axis(selection: Selection, asked: Query) -> list[Point]:
    """The chart's points, without values."""
    if (step := step_for(asked)) is not HOUR:
        years = {str(day.year): None for day in selection.data or ()}
        return list(_periods(selection, asked, years, None, step))
    return [Point(f"{hour:02}", "", f"{hour:02}:00", None) for hour in range(24)]


def _points(selection: Selection, report: Report, measure: str, step: Step) -> list[Point]:
    if step is not HOUR:
        values = {row["key"]: row[measure] for row in report.sections[step.section].rows}
        return list(_periods(selection, report.query, values, 0 if measure in TOTALS else None, step))
    points = series.points_of(report.sections[step.section], report.query, measure)
    now = max(f"{datetime.now(ZoneInfo(zone)):%F %H}" for zone in {grant.vhost.zone for grant in selection.grants})
    for point in points:
        point.title = f"{date_format(report.query.first, DAY.label)}, {point.label}"  # type: ignore[arg-type]
        if not point.value and f"{report.query.first} {point.key}" > now:
            point.value = None
    return points


def _periods(selection: Selection, asked: Query, values: dict, lacking: int | None, step: Step) -> Iterator[Point]:
    first, last, months = asked.first, asked.last, step.months
    if step is YEAR and last.year - first.year > MOST_YEARS:
        years = list(map(int, values)) or [selection.today.year]
        first, last = date(min(years), 1, 1), date(max(years), 12, 31)
    start = periods.month_start(first, -((first.month - 1) % months)) if months else first
    days: periods.Range | None = (start, periods.month_end(start, months - 1) if months else start)
    label, name, shift = str(step.label), str(step.name), selection.days_linker()
    while days and days[0] <= last:
        key, link = days[0].isoformat()[: step.key_length], shift((max(days[0], first), min(days[1], last)))
        names = date_format(days[0], label), date_format(days[0], name)
        yield Point(key, *names, values.get(key, lacking), link, unfinished=days[1] >= selection.today)
        days = periods.stepped(*days, 1)
