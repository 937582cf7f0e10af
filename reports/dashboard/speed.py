"""The pages on real-user timings: one measure at a time, and how to have a site send them."""

from dataclasses import replace
from datetime import timedelta
from typing import Any

from django.conf import settings
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.templatetags.static import static
from django.utils.translation import gettext as _
from django.utils.translation import gettext_lazy

from ingest.enrich import scales
from reports import report, shortfalls, tables, units
from reports.charts import series
from reports.charts.series import Chart, Point
from reports.dashboard import timeline
from reports.dashboard.bar import bar
from reports.dashboard.figures import change
from reports.dashboard.selection import Selection, selecting
from reports.filters import Filter
from reports.query import Query
from reports.report import Report
from reports.sections.timings import PERCENTS

BEACON_PATH = "/daybook-timing"
ROWS, MEASURES_SHOWN = 12, 30
ARRIVAL_DAYS = 7
BY = {
    "page": gettext_lazy("Pages"),
    "browser": gettext_lazy("Browsers"),
    "device": gettext_lazy("Devices"),
    "country": gettext_lazy("Countries"),
    "server": gettext_lazy("Servers"),
}
_PLOTTED = [f"p{n}" for n in PERCENTS]


@selecting
def page(request: HttpRequest, selection: Selection) -> HttpResponse:
    asked = replace(selection.query(), sections=("timings", "web_vitals"), totals=False, limit=MEASURES_SHOWN)
    overview = report.run(asked)
    context: dict[str, Any] = {
        "bar": bar(selection, asked),
        "notes": shortfalls.of(asked).notes(),
        "overview": overview.sections,
    }
    if not (names := [row["key"] for row in overview.sections["timings"].rows]):
        return render(request, "timings/page.html", context)
    measure = _chosen(request, "measure", [*({"LCP"} & set(names)), *names])
    plotted, by = _chosen(request, "percentile", ["p75", *_PLOTTED]), _chosen(request, "split", list(BY))
    step = _step(asked, request)
    sections = (step, f"timings_by_{by}", "timing_distribution")
    detail = report.run(replace(asked, sections=sections, measure=measure, limit=ROWS))
    split = tables.table(detail.sections[sections[1]])
    for line in split.lines:
        name, key = next(iter(line.row["parts"].items()))
        line.labels, line.link = (
            line.labels[:1],
            selection.link(filter=[*request.GET.getlist("filter"), Filter.exactly(name, key)]),
        )
    context |= {
        "measures": _measures(selection, overview, plotted),
        "measure": measure,
        "plotted": plotted,
        "vitals": overview.sections["web_vitals"].rows and _vitals(overview),
        "chart": _chart(selection, detail, step, plotted, measure),
        "chart_note": detail.sections[step].note,
        "percentiles": [(name, selection.link(percentile=name), name == plotted) for name in _PLOTTED],
        "steps": _steps(selection, asked, step),
        "distribution": _distribution(detail, measure),
        "splits": [(title, selection.link(split=name), name == by) for name, title in BY.items()],
        "split": replace(split, headings=split.headings[:1]),
        "split_section": sections[1],
        "list_link": selection.link(q=measure, measure=None, percentile=None, split=None, step=None),
    }
    return render(request, "timings/page.html", context)


@selecting
def setup(request: HttpRequest, selection: Selection) -> HttpResponse:
    week = Query(selection.grants, selection.today - timedelta(ARRIVAL_DAYS - 1), selection.today, ("timings_hourly",))
    rows = report.run(replace(week, totals=False)).sections["timings_hourly"].rows
    script = static("daybook/timings.js")
    context = {
        "bar": bar(selection, selection.query()),
        "script": settings.PUBLIC_URL + script if settings.PUBLIC_URL else request.build_absolute_uri(script),
        "path": BEACON_PATH,
        "count": sum(row["count"] for row in rows),
        "latest": rows[-1]["parts"] if rows else None,
        "days": ARRIVAL_DAYS,
    }
    return render(request, "timings/setup.html", context)


def _chosen(request: HttpRequest, name: str, choices: list[str]) -> str:
    return request.GET[name] if request.GET.get(name) in choices else choices[0]


def _step(asked: Query, request: HttpRequest) -> str:
    if asked.days > 1:
        return "timings_daily"
    return "timings_by_minute" if request.GET.get("step") == "minute" else "timings_hourly"


def _steps(selection: Selection, asked: Query, step: str) -> list[tuple[str, str, bool]]:
    by_minute = step == "timings_by_minute"
    steps = [
        (_("Hours"), selection.link(step=None), not by_minute),
        (_("Minutes"), selection.link(step="minute"), by_minute),
    ]
    return steps * (asked.days == 1)


def _measures(selection: Selection, overview: Report, plotted: str) -> tables.Table:
    """With each one's change since the period before. Unlike a count, a percentile of today compares fairly."""
    table, asked = tables.table(overview.sections["timings"]), overview.query
    earlier = None if selection.comparison == "off" else selection.earlier(asked) or asked.period_before()
    rows = report.run(replace(earlier, sections=("timings",), limit=10_000)).sections["timings"].rows if earlier else []
    before = {row["key"]: row[plotted] for row in rows}
    for line in table.lines:
        name = line.row["key"]
        found = change(line.row[plotted], before.get(name), units.written_as(plotted, name))
        line.link = selection.link(measure=name)
        line.cells[table.columns.index(plotted)].change = replace(
            found, verdict={"up": "bad", "down": "good"}.get(found.direction, "")
        )
    return table


def _vitals(overview: Report) -> list[dict[str, Any]]:
    return [
        row
        | {
            "text": units.amount(row["p75"], units.written_as("p75", row["key"])),
            "rating": "good" if row["good"] >= 75 else "fair" if row["poor"] <= 25 else "poor",
            "fair_end": row["good"] + row["fair"],
        }
        for row in overview.sections["web_vitals"].rows
    ]


def _chart(selection: Selection, detail: Report, step: str, plotted: str, measure: str) -> Chart:
    rows, asked = detail.sections[step].rows, detail.query
    values = {list(row["parts"].values())[-2]: row[plotted] for row in rows}
    if step == "timings_by_minute":
        points = [Point(key, key, key, None) for key in (f"{n // 60:02}:{n % 60:02}" for n in range(1440))]
    elif step == "timings_hourly" or timeline.step_for(asked) is timeline.DAY:
        points = timeline.axis(selection, asked)
    else:
        points = [Point(key, key, key, None) for key in values] or [Point("", "", "", None)]
    for point in points:
        point.value, point.label = values.get(point.key), point.label or point.title
    return series.laid_out(f"{measure}, {plotted}", points, units.written_as(plotted, measure))


def _distribution(detail: Report, measure: str) -> Chart:
    shares = {row["parts"]["range"]: row["share"] for row in detail.sections["timing_distribution"].rows}
    points = [Point(key, "", key, shares.get(key, 0)) for key in scales.RESPONSE_TIMES.steps]
    unit = units.COLUMNS[units.written_as("p75", measure)].on_axis
    for point, top in zip(points, scales.RESPONSE_TIMES.steps.values(), strict=True):
        point.label = point.title = f"≤ {unit(top)}" if point is not points[-1] else _("more")
    return series.laid_out(_("Distribution of %(measure)s") % {"measure": measure}, points, "share", columns=True)
