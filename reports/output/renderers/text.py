"""A report for the terminal. Keys come last on each line, so that none is cut short or wrapped."""

from typing import IO

from django.utils.translation import gettext as _

from reports.engine.report import BETWEEN_PARTS, TOTALS, Report, Section
from reports.output import tables
from reports.output.renderers import words
from reports.wording import units


def write(report: Report, file: IO[bytes]) -> None:
    parts = [[words.title(report), *words.scope(report)], report.shortfalls.notes(), _totals(report)]
    if not report.totals["requests"]:
        parts.append(
            [_("No request matches.") if report.query.filters else _("There were no requests in this period.")]
        )
    if (
        report.totals["requests"]
        or report.shortfalls.excluded_requests
        or any(s.rows for s in report.sections.values())
    ):
        parts += map(_table, report.sections.values())
        parts.append([f"{credit} ({words.DB_IP})"] if (credit := words.credit(report)) else [])
    file.write(("\n\n".join("\n".join(lines) for lines in parts if lines) + "\n").encode())


def _totals(report: Report) -> list[str]:
    totals = {name: report.totals[name] for name in units.COLUMNS if name in TOTALS}
    width = max(len(units.number(total)) for total in totals.values())
    return [
        f"{units.COLUMNS[name].title!s:<14}{units.number(total):>{width}}"
        + (f" {_('bytes')} ({units.size(total)})" if name == "bytes" else "")
        for name, total in totals.items()
    ]


def _table(section: Section) -> list[str]:
    table = tables.table(section)
    cells = [table.titles, *([cell.text for cell in line.cells] for line in table.lines)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    keys = [BETWEEN_PARTS.join(table.headings) if len(table.headings) > 1 else ""]
    keys += ["  " * line.depth + BETWEEN_PARTS.join(line.labels) for line in table.lines]
    lines = [
        "  ".join(["", *(cell.rjust(width) for cell, width in zip(row, widths, strict=True)), key]).rstrip()
        for row, key in zip(cells, keys, strict=True)
    ]
    remark = words.remark(section, len(table.lines))
    return [section.title, *(lines if table.lines else []), *([f"  {remark}"] if remark else [])]
