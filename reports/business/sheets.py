"""A CSV, XLSX or JSON file as sheets of cells, within limits."""

import csv
import io
import json
import re
import unicodedata
import warnings
import zipfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import date
from decimal import Decimal
from itertools import islice
from typing import Any, NamedTuple

from ingest.frames.text import printable
from reports.wording.exceptions import BadQuery

MOST_BYTES, MOST_UNPACKED_BYTES, MOST_CELLS = 10_000_000, 60_000_000, 1_000_000
HEAD_ROWS = 50  # among which the column names must stand
ENCODINGS = ("cp1252", "cp1250", "cp1251", "cp1253", "cp1254", "cp932", "gb18030", "macroman")
_SEPARATORS = {",": "commas", ";": "semicolons", "\t": "tabs", "|": "bars"}
FORMULA = "=…"
Cell = str | Decimal | date  # an empty one is ""


class BadFile(BadQuery):
    def __init__(self, place: object, problem: str) -> None:
        super().__init__(printable(f"{place}: {problem}"))


class Unsaid(str):
    """An empty cell that doesn't even say that there is no value."""


class Row(NamedTuple):
    place: str  # file and line, for messages
    cells: list[Cell]


@dataclass
class Sheet:
    name: str
    rows: list[Row]  # without the empty ones
    form: str  # how it was read, in words
    epoch: date = date(1899, 12, 30)  # from which its days are numbered


def quoted(cell: Cell) -> str:
    return f"“{str(cell)[:60]}”"


def check_size(name: str, size: int) -> None:
    if size > MOST_BYTES:
        raise BadFile(name, f"it is larger than {MOST_BYTES // 10**6} MB. Split it, by month for example.")


def read(name: str, data: bytes, encoding: str, is_header: Callable[[Row], bool]) -> list[Sheet]:
    """The content tells the format, whatever the name."""
    check_size(name, len(data))
    if not data:
        raise BadFile(name, "it is empty. Export it again.")
    if data.startswith(b"PK\x03\x04"):
        return _workbook(name, data)
    if data.startswith(b"\xd0\xcf\x11\xe0"):
        raise BadFile(name, "it is an old Excel file (.xls), or has a password. Save it as plain XLSX or as CSV.")
    from bs4 import UnicodeDammit  # like openpyxl, slow to import and seldom needed

    # A few names are too little text to guess an encoding from, so they are tried in a fixed order.
    decoded = UnicodeDammit(data, user_encodings=[encoding] if encoding else ["utf-8", "windows-1252"])
    if re.match(r"\s*(?:\{|\[(?![^\W\d]))", text := decoded.unicode_markup or ""):
        return [_json(name, text)]
    heads = {
        separator: list(islice(_lines(name, text, separator, strict=False), HEAD_ROWS)) for separator in _SEPARATORS
    }
    # A title may look like column names too, but stands higher.
    lowest = {
        each: max((n for n, row in enumerate(rows) if is_header(row)), default=-1) for each, rows in heads.items()
    }
    for separator, word in _SEPARATORS.items():
        if 0 <= lowest[separator] == max(lowest.values()):
            form = f"CSV with {word}, in {str(decoded.original_encoding).upper()}"
            return [Sheet("", _limited(_lines(name, text, separator, strict=True), MOST_CELLS), form)]
    return []


def _lines(name: str, text: str, separator: str, *, strict: bool) -> Iterator[Row]:
    lines = (line.rstrip(" \r\n") + "\n" for line in io.StringIO(text, newline=""))
    reader, number = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict), 1
    try:
        for cells in reader:
            yield Row(f"{name}, line {number}", list(map(_cell, cells)))
            number = reader.line_num + 1
    except csv.Error as error:
        if strict:
            problem = f"its quotes don't pair up ({error}). Mend the line, or save the file again."
            raise BadFile(f"{name}, line {number}", problem) from None


def _json(name: str, text: str) -> Sheet:
    remedy = 'Send {"rows": [{"day": "2026-03-01", "vhost": "a.example.com", "revenue": 12.5}]}.'
    try:
        found = json.loads(text, parse_float=Decimal, parse_int=Decimal, parse_constant=str)
    except (ValueError, ArithmeticError, RecursionError) as error:
        raise BadFile(name, f"it is not JSON ({error}). {remedy}") from None
    records = found.get("rows") if isinstance(found, dict) and len(found) == 1 else found
    if not (isinstance(records, list) and records and all(isinstance(record, dict) for record in records)):
        raise BadFile(name, f"it is not just a list of rows. Put any options in the address. {remedy}")
    keys = list({key: None for record in records for key in record})
    # A key that a row lacks says nothing of that figure, whereas null removes it.
    rows = (
        Row(f"{name}, row {number}", [_cell(record[key]) if key in record else Unsaid() for key in keys])
        for number, record in enumerate(records, 1)
    )
    return Sheet("", [Row(name, list(map(_cell, keys))), *_limited(rows, MOST_CELLS)], "JSON")


def _workbook(name: str, data: bytes) -> list[Sheet]:
    try:
        # zipfile unpacks no more of a part than its stated size.
        if sum(part.file_size for part in zipfile.ZipFile(io.BytesIO(data)).infolist()) > MOST_UNPACKED_BYTES:
            raise BadFile(name, f"unpacked, it is larger than {MOST_UNPACKED_BYTES // 10**6} MB. Split it.")
        with warnings.catch_warnings(action="ignore"):  # about styles and extensions, which hold no figures
            written = _sheets(name, data, results=False)
            if any(FORMULA in row.cells for sheet in written for row in sheet.rows):
                _put_results(written, _sheets(name, data, results=True))
            return written
    except BadFile:
        raise
    except Exception as error:  # openpyxl lets through whatever a damaged part makes its parsers raise
        raise BadFile(name, "it is damaged, or is no Excel workbook. Save it again, as XLSX or CSV.") from error


def _sheets(name: str, data: bytes, *, results: bool) -> list[Sheet]:
    import openpyxl

    book = openpyxl.load_workbook(io.BytesIO(data), read_only=True, data_only=results, keep_links=False)
    sheets, room = [], MOST_CELLS
    for sheet in (each for each in book.worksheets if each.sheet_state == "visible"):
        sheet.reset_dimensions()  # some programs state them wrongly
        rows = (
            Row(f"{name}, sheet {quoted(sheet.title)}, row {number}", [_shown(cell, results) for cell in cells])
            for number, cells in enumerate(sheet.iter_rows(), 1)
        )
        sheets.append(Sheet(sheet.title, kept := _limited(rows, room, results), "Excel workbook", book.epoch.date()))
        room -= sum(len(row.cells) for row in kept)
    return sheets


def _shown(cell: Any, results: bool) -> Cell:
    if cell.data_type == "f":
        return FORMULA
    if cell.value is None:  # a formula whose result is empty text has another type than one without a result
        return Unsaid() if results and cell.data_type == "n" else ""
    if cell.data_type == "n" and cell.number_format.endswith("%"):
        return f"{cell.value * 100:g}%"
    return _cell(cell.value)


def _put_results(written: list[Sheet], worked_out: list[Sheet]) -> None:
    """A formula that has no result stays, and is refused where a value should be."""
    for sheet, other in zip(written, worked_out, strict=True):
        results = dict(other.rows)
        for row in sheet.rows:
            pairs = zip(row.cells, results[row.place], strict=True)
            row.cells[:] = [cell if isinstance(result, Unsaid) else result for cell, result in pairs]


def _cell(value: object) -> Cell:
    if isinstance(value, Decimal | date):
        return value
    if isinstance(value, int | float) and not isinstance(value, bool):
        return Decimal(f"{value:.15g}")  # all the digits that a spreadsheet shows
    text = "" if value is None else unicodedata.normalize("NFKC", str(value))
    return " ".join(text.replace("\0", "").replace("\ufeff", "").replace("\u200b", "").split())


def _limited(rows: Iterator[Row], room: int, empty_too: bool = False) -> list[Row]:
    kept = []
    for row in rows:
        if (room := room - len(row.cells)) < 0:
            raise BadFile(row.place, f"the file has over {MOST_CELLS:,} cells. Split it, by month for example.")
        if any(cell != "" for cell in row.cells) or (empty_too and row.cells):
            kept.append(row)
    return kept
