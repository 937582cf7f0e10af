"""A report to read and to send on: one self-contained HTML file, or a PDF. Both show the same chapters."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

import typst
from django.conf import settings
from django.contrib.staticfiles import finders
from django.template.loader import render_to_string
from django.utils.translation import get_language
from django.utils.translation import gettext as _

from reports.engine.report import Report, Row, Section
from reports.output import tables
from reports.output.charts import heat, series, world
from reports.output.charts.heat import HeatCell
from reports.output.charts.world import World
from reports.output.renderers import words
from reports.wording import units
from reports.wording.exceptions import BadQuery

MOST_TIMES = 400  # rows of a section by time. A longer one shows its chart and its busiest rows.
MOST_PDF_ROWS = 20_000
LONGEST_PDF_KEY = 300
STYLES = ("daybook/base.css", "daybook/report.css")


@dataclass
class Chapter:
    """One section as a document shows it: a table, and perhaps a chart, a heat map or a map."""

    name: str
    title: str
    remark: str
    table: tables.Table
    chart: series.Chart | None = None
    heat: list[tuple[str, list[HeatCell]]] | None = None
    world: World | None = None


def write_html(report: Report, file: IO[bytes]) -> None:
    styles = "".join(Path(str(finders.find(name))).read_text() for name in STYLES)
    context = {**_gather_front_matter(report), "chapters": _make_chapters(report), "styles": styles}
    file.write(render_to_string("report/file.html", context).encode())


def write_pdf(report: Report, file: IO[bytes]) -> None:
    """Typeset the report. Log text reaches the template as JSON data, never as its source, so none can run."""
    chapters = _make_chapters(report)
    if sum(len(chapter.table.lines) for chapter in chapters) > MOST_PDF_ROWS:
        message = _("A PDF holds up to %(count)s rows. Lower the row limit, or take another format.")
        raise BadQuery(message % {"count": units.number(MOST_PDF_ROWS)})
    data = {**_gather_front_matter(report), "chapters": list(map(_convert_for_typst, chapters))}
    template = Path(__file__).with_name("report.typ").read_bytes()
    file.write(typst.compile(template, sys_inputs={"report": json.dumps(data)}))


def _gather_front_matter(report: Report) -> dict[str, Any]:
    """Gather what stands before the chapters, and in the footer."""
    figures = [(str(units.COLUMNS[name].title), units.amount(report.totals[name], name)) for name in units.HEADLINE]
    return {
        "title": words.title(report),
        "scope": words.scope(report),
        "notes": report.shortfalls.notes(),
        "figures": figures,
        "credit": words.name_credit(report),
        "firm": settings.FIRM_NAME,
        "credit_link": words.DB_IP,
        "language": (get_language() or "en")[:2],
    }


def _make_chapters(report: Report) -> list[Chapter]:
    return [_make_chapter(report, name, section) for name, section in report.sections.items()]


def _make_chapter(report: Report, name: str, section: Section) -> Chapter:
    measure = "pages" if report.totals["pages"] else "requests"
    measure_title = str(units.COLUMNS[measure].title)
    rows, remark = _pick_rows(report, section, measure)
    if name == "hour_of_week":  # the heat map takes the place of the table's rows
        chapter = Chapter(name, section.title, remark, tables.make_table(section, rows=[]))
        if rows:
            chapter.heat = heat.make_heat_map(section.rows, measure)
            chapter.remark = measure_title
        return chapter

    chapter = Chapter(name, section.title, remark, tables.make_table(section, rows=rows))
    if not rows:
        return chapter
    if section.kind.axis:
        points = series.make_points(section, report.query, measure)
        if len(points) > 1:
            chapter.chart = series.lay_out_chart(measure_title, points, measure, columns=True)
    elif name == "countries":
        cities = report.sections["cities"].rows if "cities" in report.sections else []
        chapter.world = world.make_world_map(report.extra[name].rows, cities, section.order)
    return chapter


def _pick_rows(report: Report, section: Section, measure: str) -> tuple[list[Row], str]:
    """Return the rows to show, and the remark under them. Of a long section by time, only the busiest are shown."""
    rows = section.as_read()
    is_by_time = section.kind.axis or section.kind.by_day
    if not is_by_time or len(rows) <= MOST_TIMES:
        return rows, words.describe_missing_rows(section, len(rows))
    if not section.kind.axis:  # timings and events have measures of their own
        measure = section.kind.columns[0]
    busiest = sorted(rows, key=lambda row: -row[measure])[: report.query.limit]
    text = _("The busiest %(shown)s of %(count)s rows. Spreadsheets and JSON hold them all.")
    return busiest, text % {"shown": units.number(len(busiest)), "count": units.number(section.count)}


def _convert_for_typst(chapter: Chapter) -> dict[str, Any]:
    """Turn a chapter into the plain data that report.typ reads."""
    lines = []
    for line in chapter.table.lines:
        labels = [_shorten_label(label) for label in line.labels]
        lines.append([labels, [cell.text for cell in line.cells], line.bar, line.depth])
    data: dict[str, Any] = {
        "title": chapter.title,
        "remark": chapter.remark,
        "headings": chapter.table.headings,
        "titles": chapter.table.titles,
        "lines": lines,
        "chart": None,
        "heat": None,
        "world": None,
    }
    chart = chapter.chart
    if chart:
        data["chart"] = {
            "title": chart.title,
            "grid": chart.grid,
            "points": [[point.x, point.y] for point in chart.points],
            "ticks": [[point.x, point.label] for point in chart.ticks()],
            "column": chart.width if chart.columns else 0,  # without a width, it is drawn as a line
        }
    if chapter.heat:
        data["heat"] = [[day, [cell.shade for cell in cells]] for day, cells in chapter.heat]
    if chapter.world:
        data["world"] = render_to_string("report/world.html", {"world": chapter.world}).strip()
    return data


def _shorten_label(label: str) -> str:
    if len(label) > LONGEST_PDF_KEY:
        return label[:LONGEST_PDF_KEY] + "…"
    return label
