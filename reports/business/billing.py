"""A month's usage as a file."""

import csv
import io
import json
import re

from django.http import FileResponse

from reports.business.usage import COLUMNS, Usage
from reports.output.renderers import FORMATS
from reports.output.renderers.data import FORMULA
from reports.output.responses import file_response
from reports.wording.exceptions import BadQuery


def _csv(usage: Usage) -> bytes:
    """Nothing but the table, as programs read it. Each row's status says what it lacks."""
    rows = ([f"'{v}" if isinstance(v, str) and re.match(FORMULA, v) else v for v in row.values()] for row in usage.rows)
    csv.writer(out := io.StringIO()).writerows([COLUMNS, *rows])
    return out.getvalue().encode()


def _xlsx(usage: Usage) -> bytes:
    import xlsxwriter

    with xlsxwriter.Workbook(file := io.BytesIO(), {"in_memory": True}) as book:
        bold, whole = book.add_format({"bold": True}), book.add_format({"num_format": "#,##0"})
        sheet, notes = book.add_worksheet("usage"), book.add_worksheet("notes")
        sheet.write_row(0, 0, COLUMNS, bold)
        sheet.freeze_panes(1, 1)
        sheet.set_column(0, 0, 35)
        sheet.set_column(1, len(COLUMNS), 19)
        for y, row in enumerate(usage.rows, 1):
            for x, value in enumerate(row.values()):
                if isinstance(value, str):  # XlsxWriter takes text between <r> and </r> for its own markup
                    sheet.write_string(y, x, value + " " * value.endswith("</r>"))
                else:
                    sheet.write_number(y, x, value, whole)
        for y, note in enumerate(usage.notes):
            notes.write_string(y, 0, note)
    return file.getvalue()


def _json(usage: Usage) -> bytes:
    return json.dumps(usage.as_dict()).encode() + b"\n"


WRITERS = {"csv": _csv, "xlsx": _xlsx, "json": _json}


def format_named(text: str) -> str:
    if (name := text.strip().lower()) not in WRITERS:
        raise BadQuery(f"Usage has no format “{text}”. Choose from: {', '.join(WRITERS)}.")
    return name


def response(usage: Usage, format: str) -> FileResponse:
    return file_response(io.BytesIO(WRITERS[format](usage)), FORMATS[format], f"usage-{usage.first:%Y-%m}.{format}")
