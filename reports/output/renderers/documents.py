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

from reports.engine.report import Report, Section
from reports.output import tables
from reports.output.charts import heat, series, world
from reports.output.charts.heat import Cell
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
    name: str
    title: str
    remark: str
    table: tables.Table
    chart: series.Chart | None = None
    heat: list[tuple[str, list[Cell]]] | None = None
    world: World | None = None


def html(report: Report, file: IO[bytes]) -> None:
    styles = "".join(Path(str(finders.find(name))).read_text() for name in STYLES)
    context = {**_front(report), "chapters": _chapters(report), "styles": styles}
    file.write(render_to_string("report/file.html", context).encode())


def pdf(report: Report, file: IO[bytes]) -> None:
    """Log text reaches the template as JSON data, never as its source."""
    chapters = _chapters(report)
    if sum(len(chapter.table.lines) for chapter in chapters) > MOST_PDF_ROWS:
        message = _("A PDF holds up to %(count)s rows. Lower the row limit, or take another format.")
        raise BadQuery(message % {"count": units.number(MOST_PDF_ROWS)})
    data = {**_front(report), "chapters": list(map(_for_typst, chapters))}
    template = Path(__file__).with_name("report.typ").read_bytes()
    file.write(typst.compile(template, sys_inputs={"report": json.dumps(data)}))


def _front(report: Report) -> dict[str, Any]:
    figures = [(str(units.COLUMNS[name].title), units.amount(report.totals[name], name)) for name in units.HEADLINE]
    return {
        "title": words.title(report),
        "scope": words.scope(report),
        "notes": report.shortfalls.notes(),
        "figures": figures,
        "credit": words.credit(report),
        "firm": settings.FIRM_NAME,
        "credit_link": words.DB_IP,
        "language": (get_language() or "en")[:2],
    }


def _chapters(report: Report) -> list[Chapter]:
    return [_chapter(report, name, section) for name, section in report.sections.items()]


def _chapter(report: Report, name: str, section: Section) -> Chapter:
    rows, remark = section.as_read(), words.remark(section, len(section.rows))
    measure = "pages" if report.totals["pages"] else "requests"
    if (section.kind.axis or section.kind.by_day) and len(rows) > MOST_TIMES:
        busy = measure if section.kind.axis else section.kind.columns[0]
        rows = sorted(rows, key=lambda row: -row[busy])[: report.query.limit]
        text = _("The busiest %(shown)s of %(count)s rows. Spreadsheets and JSON hold them all.")
        remark = text % {"shown": units.number(len(rows)), "count": units.number(section.count)}
    chapter = Chapter(name, section.title, remark, tables.table(section, rows=[] if name == "hour_of_week" else rows))
    if not rows:
        return chapter
    if name == "hour_of_week":
        chapter.heat, chapter.remark = heat.heat(section.rows, measure), str(units.COLUMNS[measure].title)
    elif section.kind.axis and len(points := series.points_of(section, report.query, measure)) > 1:
        chapter.chart = series.laid_out(str(units.COLUMNS[measure].title), points, measure, columns=True)
    elif name == "countries":
        cities = report.sections["cities"].rows if "cities" in report.sections else []
        chapter.world = world.world(report.extra[name].rows, cities, section.order)
    return chapter


def _for_typst(chapter: Chapter) -> dict[str, Any]:
    def short(label: str) -> str:
        return label if len(label) <= LONGEST_PDF_KEY else label[:LONGEST_PDF_KEY] + "…"

    table, chart = chapter.table, chapter.chart
    return {
        "title": chapter.title,
        "remark": chapter.remark,
        "headings": table.headings,
        "titles": table.titles,
        "lines": [[list(map(short, e.labels)), [cell.text for cell in e.cells], e.bar, e.depth] for e in table.lines],
        "chart": chart
        and {
            "title": chart.title,
            "grid": chart.grid,
            "points": [[point.x, point.y] for point in chart.points],
            "ticks": [[point.x, point.label] for point in chart.ticks()],
            "column": chart.width * chart.columns,
        },
        "heat": chapter.heat and [[day, [cell.shade for cell in cells]] for day, cells in chapter.heat],
        "world": chapter.world and render_to_string("report/world.html", {"world": chapter.world}).strip(),
    }
