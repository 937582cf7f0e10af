"""A section's rows as people read them, in the terminal, on a page or on paper."""

from collections.abc import Sequence
from dataclasses import dataclass

from reports.engine.report import Row, Section
from reports.output.charts.world import shade
from reports.wording import units


@dataclass
class Cell:
    text: str
    sorted: bool
    shade: int = 0
    change: object = None  # from an earlier period


@dataclass
class Line:
    row: Row
    labels: list[str]
    cells: list[Cell]
    bar: float  # its length, in percent
    depth: int
    link: str = ""
    change: object = None  # from an earlier period


@dataclass
class Table:
    headings: list[str]  # of the keys
    columns: Sequence[str]
    titles: list[str]  # of the columns
    lines: list[Line]


def table(section: Section, columns: Sequence[str] = (), rows: list[Row] | None = None) -> Table:
    """By default, the section's usual columns and the one that it is sorted by, and all its rows."""
    order = "visits" if (section.kind.columns, section.order) == (("visits",), "requests") else section.order  # equal
    columns = columns or list(dict.fromkeys(filter(None, [*section.kind.columns, order])))
    rows = section.as_read() if rows is None else rows
    barred = order if order in columns else columns[0]
    top = max((abs(row[barred] or 0) for row in rows), default=0) or 1
    lines = [
        Line(
            row,
            section.labels(row),
            [_cell(row, column, column == order, _measure(section, row)) for column in columns],
            round(100 * abs(row[barred] or 0) / top, 1),
            row.get("depth", 0),
        )
        for row in rows
    ]
    return Table(section.kind.headings, columns, [str(units.COLUMNS[column].title) for column in columns], lines)


def _measure(section: Section, row: Row) -> str:
    return dict(zip(section.kind.parts, section.keys(row), strict=False)).get("measure", "")


def _cell(row: Row, column: str, is_sorted: bool, measure: str) -> Cell:
    """Those who came back are shown as a share."""
    value, text = row[column], units.amount(row[column], units.written_as(column, measure))
    if column.startswith("after_") and value is not None:
        return Cell(units.percent(100 * value / row["visitors"]), is_sorted, shade(value, row["visitors"]))
    if column.startswith("returning_") and value is not None and (everyone := row[column.removeprefix("returning_")]):
        text = f"{text} ({units.percent(100 * value / everyone)})"
    return Cell(text, is_sorted)
