"""A report as an Excel workbook: a sheet of totals, and one for each section."""

from typing import IO, Any

import xlsxwriter
from django.utils.translation import gettext as _

from reports.engine.report import TOTALS, Report, Section
from reports.output.renderers import words
from reports.wording import units
from reports.wording.exceptions import BadQuery

MOST_ROWS = 1_000_000  # of a sheet, which Excel ends soon after
_TITLES = {"bytes": "Bytes", "bounce_rate": "Bounce rate (%)", "mean_visit_seconds": "Visit length (s)"}


def write(report: Report, file: IO[bytes]) -> None:
    if any(len(section.rows) > MOST_ROWS for section in report.sections.values()):
        message = _("A sheet holds up to %(count)s rows. Lower the row limit, or take CSV.")
        raise BadQuery(message % {"count": units.number(MOST_ROWS)})
    with xlsxwriter.Workbook(file, {"constant_memory": True}) as book:
        styles = {"bold": {"bold": True}, "whole": {"num_format": "#,##0"}}
        styles = {name: book.add_format(style) for name, style in styles.items()}
        head = [[words.title(report)], *([line] for line in [*words.scope(report), *report.shortfalls.notes()]), []]
        totals = [[_title(name), report.totals[name]] for name in units.COLUMNS if name in TOTALS]
        credit = [[], [f"{credit} ({words.DB_IP})"]] if (credit := words.credit(report)) else []
        _fill(book.add_worksheet("totals"), [*head, *totals, *credit], 1, styles)
        for name, section in report.sections.items():
            sheet = book.add_worksheet(name)
            sheet.freeze_panes(1, 0)
            _fill(sheet, _rows(section), len(section.kind.headings), styles)


def _rows(section: Section) -> list[list[Any]]:
    if not section.rows:
        return [[section.title], [words.remark(section, 0)]]
    columns = [name for name in section.rows[0] if name not in ("key", "parts")]
    rows = [[*section.keys(row), *(row[name] for name in columns)] for row in section.rows]
    remark = words.remark(section, len(rows))
    return [[*section.kind.headings, *map(_title, columns)], *rows, *([[], [remark]] if remark else [])]


def _title(column: str) -> str:
    title = _TITLES.get(column) or (str(units.COLUMNS[column].title) if column in units.COLUMNS else "")
    unit = " (ms)" if column in units.COLUMNS and units.COLUMNS[column].written is units.milliseconds else ""
    return title + unit or column.replace("_", " ").capitalize()


def _fill(sheet: Any, rows: list[list[Any]], keys: int, styles: dict[str, Any]) -> None:
    """Text is written as text. The plain `write` would make formulas and links of it."""
    sheet.set_column(0, keys - 1, 50 if keys == 1 else 35)
    sheet.set_column(keys, keys + 12, 16)
    for y, row in enumerate(rows):
        for x, value in enumerate(row):
            if isinstance(value, str):
                # In this mode XlsxWriter takes text between <r> and </r> for its own markup.
                sheet.write_string(y, x, value + " " * value.endswith("</r>"), None if y else styles["bold"])
            elif value is not None:
                sheet.write_number(y, x, value, styles["whole"] if isinstance(value, int) else None)
