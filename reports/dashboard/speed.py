"""The pages on real-user timings: one measure at a time, and how to have a site send them."""

import math
from dataclasses import replace
from datetime import timedelta
from functools import cache
from pathlib import Path
from typing import Any

import rjsmin
from django.conf import settings
from django.contrib.auth.decorators import login_not_required
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.urls import reverse
from django.utils.translation import gettext as _
from django.utils.translation import gettext_lazy
from django.views.decorators.cache import cache_control
from django.views.decorators.http import require_safe

from customers.guards import shareable
from ingest.enrich import scales
from reports.dashboard import timeline
from reports.dashboard.bar import bar
from reports.dashboard.figures import Change, change
from reports.dashboard.selection import Selection, selecting
from reports.engine import report
from reports.engine.filters import Filter
from reports.engine.query import Query
from reports.engine.report import Report, Row, Section
from reports.engine.sections.timings import PERCENTS
from reports.output import tables
from reports.output.charts import series
from reports.output.charts.series import Chart, Point
from reports.wording import units

BEACON_PATH = "/daybook-timing"
ROWS, MEASURES_SHOWN, EARLIER_ROWS = 12, 30, 5000
ARRIVAL_DAYS = 7
BY = {
    "page": gettext_lazy("Pages"),
    "browser": gettext_lazy("Browsers"),
    "device": gettext_lazy("Devices"),
    "country": gettext_lazy("Countries"),
    "server": gettext_lazy("Servers"),
}
_EXPORTED = ("timing_distribution", "timings_daily", *(f"timings_by_{name}" for name in BY))
_PLOTTED = [f"p{n}" for n in PERCENTS]


@shareable
@selecting
def page(request: HttpRequest, selection: Selection) -> HttpResponse:
    asked = replace(selection.query(), sections=("timings", "web_vitals"), limit=MEASURES_SHOWN)
    overview, exported = report.run(asked), replace(asked, sections=(*asked.sections, *_EXPORTED), paged=True)
    context: dict[str, Any] = {"bar": bar(selection, exported), "overview": overview.sections}
    if names := [row["key"] for row in overview.sections["timings"].rows]:
        context |= _of_one_measure(request, selection, overview, names)
    return render(request, "timings/page.html", context | {"notes": replace(overview.shortfalls, unlogged=[]).notes()})


def _of_one_measure(request: HttpRequest, selection: Selection, overview: Report, names: list[str]) -> dict[str, Any]:
    measure = _chosen(request, "measure", [*({"LCP"} & set(names)), *names])
    plotted, by = _chosen(request, "percentile", ["p75", *_PLOTTED]), _chosen(request, "split", list(BY))
    step, split_by = _step(overview.query, request), f"timings_by_{by}"
    asked = replace(overview.query, sections=(step, split_by, "timing_distribution"), totals=False, measure=measure)
    detail = report.run(replace(asked, limit=ROWS))
    if (split_section := detail.sections[split_by]).is_cut:
        overview.shortfalls.cut_sections.append(split_section.title)
    overlaid = selection.comparison in ("previous", "year")
    all_before = _before(selection, replace(asked, sections=("timings",), measure=""))
    one_before = _before(selection, replace(asked, sections=(split_by, *[step] * overlaid)))
    measures, split = tables.table(overview.sections["timings"]), tables.table(split_section)
    _compare(measures, all_before, plotted)
    _compare(split, one_before, plotted)
    for line in measures.lines:
        line.link = selection.link(measure=line.row["key"])
    for line in split.lines:
        added = Filter.exactly(*next(iter(line.row["parts"].items())))
        line.labels, line.link = line.labels[:1], selection.link(filter=[*request.GET.getlist("filter"), added])
    points = _points(selection, detail, step, plotted)
    for point, earlier in zip(
        points, _points(selection, one_before, step, plotted) if overlaid and one_before else [], strict=False
    ):
        point.earlier = earlier
    return {
        "measures": measures,
        "measure": measure,
        "plotted": plotted,
        "vitals": _vitals(overview.sections["web_vitals"], all_before),
        "chart": series.laid_out(f"{measure}, {plotted}", points, units.written_as(plotted, measure)),
        "chart_note": detail.sections[step].note,
        "percentiles": [(name, selection.link(percentile=name), name == plotted) for name in _PLOTTED],
        "steps": _steps(selection, asked, step),
        "distribution": _distribution(detail, measure),
        "splits": [(title, selection.link(split=name), name == by) for name, title in BY.items()],
        "split": replace(split, headings=split.headings[:1]),
        "split_section": split_by,
        "list_link": selection.link(measure=None, percentile=None, split=None, step=None),
    }


@selecting
def setup(request: HttpRequest, selection: Selection) -> HttpResponse:
    week = Query(selection.grants, selection.today - timedelta(ARRIVAL_DAYS - 1), selection.today, ("timings_hourly",))
    found, address = report.run(week), reverse("timings-script")
    rows = found.sections["timings_hourly"].rows
    context = {
        "bar": bar(selection, selection.query()),
        "script": settings.PUBLIC_URL + address if settings.PUBLIC_URL else request.build_absolute_uri(address),
        "path": BEACON_PATH,
        "count": sum(row["count"] for row in rows),
        "latest": rows[-1]["parts"] if rows else None,
        "lacking": found.shortfalls,
        "days": ARRIVAL_DAYS,
    }
    return render(request, "timings/setup.html", context)


@login_not_required
@require_safe
@cache_control(public=True, max_age=86_400)
def script(request: HttpRequest) -> HttpResponse:
    return HttpResponse(_minified(), content_type="text/javascript", headers={"Access-Control-Allow-Origin": "*"})


@cache
def _minified() -> str:
    return str(rjsmin.jsmin(Path(__file__).with_name("timings.js").read_text()))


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


def _before(selection: Selection, asked: Query) -> Report | None:
    """Unlike a count, a percentile of today compares fairly."""
    earlier = None if selection.comparison == "off" else selection.earlier(asked) or asked.period_before()
    return report.run(replace(earlier, limit=EARLIER_ROWS)) if earlier else None


def _change(row: Row, before: Report | None, column: str) -> Change:
    """Against the same row of the earlier report's first section."""
    rows = before.sections[before.query.sections[0]].rows if before else []
    earlier = next((each[column] for each in rows if each["key"] == row["key"]), None)
    found = change(row[column], earlier, units.written_as(column, row.get("parts", {}).get("measure", row["key"])))
    return replace(found, verdict={"up": "bad", "down": "good"}.get(found.direction, ""))


def _compare(table: tables.Table, before: Report | None, column: str) -> None:
    for line in table.lines:
        line.cells[table.columns.index(column)].change = _change(line.row, before, column)


def _vitals(section: Section, before: Report | None) -> list[dict[str, Any]]:
    return [
        {
            **row,
            "text": units.amount(row["p75"], units.written_as("p75", row["key"])),
            "change": _change(row, before, "p75"),
            "rating": "good" if row["good"] >= 75 else "fair" if row["poor"] <= 25 else "poor",
            "fair_end": row["good"] + row["fair"],
        }
        for row in section.rows
    ]


def _points(selection: Selection, found: Report, step: str, plotted: str) -> list[Point]:
    values = {list(row["parts"].values())[-2]: row[plotted] for row in found.sections[step].rows}
    if step == "timings_by_minute":
        points = [Point(key, key, key, None) for key in (f"{n // 60:02}:{n % 60:02}" for n in range(1440))]
    elif step == "timings_hourly" or timeline.step_for(found.query) is timeline.DAY:
        points = timeline.axis(selection, found.query)
    else:
        points = [Point(key, key, key, None) for key in values] or [Point("", "", "", None)]
    for point in points:
        point.value, point.label = values.get(point.key), point.label or point.title
    return points


def _distribution(detail: Report, measure: str) -> Chart:
    shares = {row["parts"]["range"]: row["share"] for row in detail.sections["timing_distribution"].rows}
    unit, steps = units.COLUMNS[units.written_as("p75", measure)].on_axis, scales.TIMINGS.steps
    points = [
        Point(key, f"{unit(low)}+", f"{unit(low)} – {unit(high) if math.isfinite(high) else '…'}", shares.get(key, 0))
        for low, (key, high) in zip([0, *steps.values()], steps.items(), strict=False)
    ]
    return series.laid_out(_("Distribution of %(measure)s") % {"measure": measure}, points, "share", columns=True)
