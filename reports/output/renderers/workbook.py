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
        styles = {"bold": book.add_format({"bold": True}), "whole": book.add_format({"num_format": "#,##0"})}
        _fill_sheet(book.add_worksheet("totals"), _list_totals_rows(report), 1, styles)
        for name, section in report.sections.items():
            sheet = book.add_worksheet(name)
            sheet.freeze_panes(1, 0)
            _fill_sheet(sheet, _list_section_rows(section), len(section.kind.headings), styles)


def _list_totals_rows(report: Report) -> list[list[Any]]:
    heading = [words.title(report), *words.scope(report), *report.shortfalls.notes()]
    rows: list[list[Any]] = [[line] for line in heading]
    rows.append([])
    for name in units.COLUMNS:
        if name in TOTALS:
            rows.append([_name_column(name), report.totals[name]])
    credit = words.name_credit(report)
    if credit:
        rows += [[], [f"{credit} ({words.DB_IP})"]]
    return rows


def _list_section_rows(section: Section) -> list[list[Any]]:
    remark = words.describe_missing_rows(section, len(section.rows))
    if not section.rows:
        return [[section.title], [remark]]
    columns = [name for name in section.rows[0] if name not in ("key", "parts")]
    rows: list[list[Any]] = [[*section.kind.headings, *map(_name_column, columns)]]
    for row in section.rows:
        rows.append(section.keys(row) + [row[name] for name in columns])
    if remark:
        rows += [[], [remark]]
    return rows


def _name_column(column: str) -> str:
    """Return a column's title. It names the unit, since the cells hold bare numbers."""
    if column in _TITLES:
        return _TITLES[column]
    if column not in units.COLUMNS:
        return column.replace("_", " ").capitalize()
    known = units.COLUMNS[column]
    if known.written is units.milliseconds:
        return f"{known.title} (ms)"
    return str(known.title)


def _fill_sheet(sheet: Any, rows: list[list[Any]], keys: int, styles: dict[str, Any]) -> None:
    """Write rows to a sheet, the first in bold. The first `keys` columns hold text, and are made wider."""
    sheet.set_column(0, keys - 1, 50 if keys == 1 else 35)
    sheet.set_column(keys, keys + 12, 16)
    for y, row in enumerate(rows):
        for x, value in enumerate(row):
            if isinstance(value, str):
                write_text(sheet, y, x, value, styles["bold"] if y == 0 else None)
            elif isinstance(value, int):
                sheet.write_number(y, x, value, styles["whole"])
            elif value is not None:
                sheet.write_number(y, x, value)


def write_text(sheet: Any, y: int, x: int, text: str, style: Any = None) -> None:
    """Write a text as text. The sheet's plain `write` would make a formula or a link of some."""
    if text.endswith("</r>"):  # XlsxWriter takes text between <r> and </r> for its own markup
        text += " "
    sheet.write_string(y, x, text, style)
