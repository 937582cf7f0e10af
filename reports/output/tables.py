"""A section's rows as people read them, in the terminal, on a page or on paper."""

from collections.abc import Sequence
from dataclasses import dataclass

from reports.engine.report import Row, Section
from reports.output.charts.world import shade
from reports.wording import units


@dataclass
class TableCell:
    """One number of a table, written in its unit."""

    text: str
    sorted: bool
    shade: int = 0
    change: object = None  # from an earlier period


@dataclass
class Line:
    """One row of a table: the labels of its keys, and its numbers."""

    row: Row
    labels: list[str]
    cells: list[TableCell]
    bar: float  # its length, in percent
    depth: int
    link: str = ""
    change: object = None  # from an earlier period


@dataclass
class Table:
    """A section as headings and lines, ready for a template or a renderer."""

    headings: list[str]  # of the keys
    columns: Sequence[str]
    titles: list[str]  # of the columns
    lines: list[Line]


def make_table(section: Section, columns: Sequence[str] = (), rows: list[Row] | None = None) -> Table:
    """Lay out a section. By default it gets all its rows, its usual columns and the one that it is sorted by."""
    order = section.order
    if section.kind.columns == ("visits",) and order == "requests":
        order = "visits"  # a list of visits counts one request for each, so the two are equal
    if not columns:
        columns = list(section.kind.columns)
        if order and order not in columns:
            columns.append(order)
    if rows is None:
        rows = section.as_read()

    bar_column = order if order in columns else columns[0]
    sizes = [abs(row[bar_column] or 0) for row in rows]
    largest = max(sizes, default=0) or 1
    lines = []
    for row, size in zip(rows, sizes, strict=True):
        measure = _find_measure(section, row)
        cells = [_make_cell(row, column, column == order, measure) for column in columns]
        bar = round(100 * size / largest, 1)
        lines.append(Line(row, section.labels(row), cells, bar, row.get("depth", 0)))
    titles = [str(units.COLUMNS[column].title) for column in columns]
    return Table(section.kind.headings, columns, titles, lines)


def _find_measure(section: Section, row: Row) -> str:
    """Name the timing that a row is about, such as LCP. It is blank in other sections."""
    keys = dict(zip(section.kind.parts, section.keys(row), strict=False))
    return keys.get("measure", "")


def _make_cell(row: Row, column: str, is_sorted: bool, measure: str) -> TableCell:
    """Write one number of a row. Counts of those who came back are shown as shares."""
    value = row[column]
    text = units.amount(value, units.written_as(column, measure))
    if value is None:
        return TableCell(text, is_sorted)
    if column.startswith("after_"):
        return TableCell(units.percent(100 * value / row["visitors"]), is_sorted, shade(value, row["visitors"]))
    if column.startswith("returning_"):
        everyone = row[column.removeprefix("returning_")]
        if everyone:
            text = f"{text} ({units.percent(100 * value / everyone)})"
    return TableCell(text, is_sorted)
