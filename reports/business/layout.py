"""Finding the table on a sheet, wide or long, and its entries as they are written."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from reports.business import days
from reports.business.sheets import FORMULA, HEAD_ROWS, BadFile, Cell, Row, Sheet, Unsaid, quoted

LONGEST_NAME = 80
_HEADINGS = {
    "day": "day, date, datum, tag, jour, fecha, día, dia, data, giorno, dag, dato, дата, 日付, 日期, "
    "report date, reporting date, booking date, transaction date",
    "vhost": "vhost, v host, virtual host, site, host, hostname, host name, domain, website, web site",
    "figure": "figure, metric, measure, kpi, name, type, kennzahl",
    "value": "value, amount, wert, valeur, valor",
}
_TOTAL = re.compile(r"(^| )(sub ?)?(totals?|totale|totaal|sum|summe|gesamt\w*|somme|suma|итого|合計|合计)( |:|$)", re.I)
_CURRENCY = ("currency", "währung", "devise", "moneda", "valuta")
_NO_VALUE = ("", "n/a", "na", "null", "none")


class Entry(NamedTuple):
    place: str
    day: Cell
    vhost: str
    figure: str
    value: Cell


def figure_name(cell: Cell) -> str:
    """One spelling is kept of each."""
    return " ".join(re.sub("[‐‑–]", "-", str(cell)).replace("_", " ").replace("’", "'").lower().split())


def is_header(row: Row) -> bool:
    """A line such as “Date, 2026-03-05” above the table is none."""
    filled = [cell for cell in row.cells if cell != ""]
    return len(filled) > 1 and "day" in _roles(row) and not any(map(days.looks_like_one, filled))


def _roles(row: Row) -> dict[str, int]:
    """Where two columns could have a role, the one with the earlier of its names has it."""
    names = [re.sub(r" ?[(\[].*[)\]]$|:$", "", figure_name(cell)) for cell in row.cells]
    found = {role: [names.index(n) for n in words.split(", ") if n in names] for role, words in _HEADINGS.items()}
    roles = {role: columns[0] for role, columns in found.items() if columns}
    return roles if {"figure", "value"} <= set(roles) else {r: roles[r] for r in ("day", "vhost") if r in roles}


@dataclass
class Table:
    header: Row
    body: list[Row]
    is_text: bool  # so that even its empty cells are written
    left_out: list[str] = field(default_factory=list)  # in words
    unread: dict[str, str] = field(default_factory=dict)  # the texts of all that is left out, with their places
    takes_all: bool = False  # no column is a mere remark

    @classmethod
    def on(cls, sheet: Sheet) -> "Table | None":
        start = None
        for number, row in enumerate(sheet.rows[:HEAD_ROWS]):
            if is_header(row):
                start = number
            elif start is not None and any(map(days.looks_like_one, row.cells)) and len(set(row.cells) - {""}) > 1:
                break
        return (
            None
            if start is None
            else cls(sheet.rows[start], sheet.rows[start + 1 :], not sheet.name, takes_all=sheet.form == "JSON")
        )

    def entries(self, vhost: str, ignored: set[str]) -> Iterator[Entry]:
        roles, names = _roles(self.header), list(map(figure_name, self.header.cells))
        if "vhost" not in roles and not vhost:
            raise BadFile(self.header.place, "no column is named “vhost”. Add one, or set “vhost” for the whole file.")
        rows = list(self._rows(roles, names))
        figures = self._figure_columns(roles, names, rows, ignored)
        for place, cells in rows:
            own = str(cells[roles["vhost"]]) if "vhost" in roles else ""
            if not (own or vhost):
                raise BadFile(place, "the vhost is missing. Fill it in on each row.")
            for column in figures:
                name = figure_name(cells[roles["figure"]]) if "figure" in roles else names[column]
                if not (0 < len(name) <= LONGEST_NAME and name.isprintable()):
                    problem = f"{quoted(name)} can't name a figure. Write 1 to {LONGEST_NAME} printable characters."
                    raise BadFile(place if "figure" in roles else self.header.place, problem)
                if not isinstance(value := cells[column], Unsaid):
                    value = "" if str(value).lower() in _NO_VALUE else value
                    yield Entry(place, cells[roles["day"]], own or vhost, name, value)

    def _rows(self, roles: dict[str, int], names: list[str]) -> Iterator[Row]:
        for place, cells in self.body:
            written, cells = len(cells), cells + [""] * (len(names) - len(cells))
            if FORMULA in cells and not self._is_total(cells, roles):
                raise BadFile(place, "a formula has no result yet. Open the file in a spreadsheet, and save it again.")
            if is_header(Row(place, cells)) and list(map(figure_name, cells)) != names:
                raise BadFile(
                    place, "another table begins here, with other columns. Give it a file or sheet of its own."
                )
            if what := self._other_than_figures(cells, roles):
                self.unread |= dict.fromkeys(map(str, cells), place)
                self.left_out.append(f"{place}: {what}")
                continue
            if stray := [c for n, c in enumerate(cells) if c != "" and (n >= len(names) or not names[n])]:
                remedy = "Name the column, or put quotes around a number that holds the separator."
                raise BadFile(place, f"{quoted(stray[0])} stands in a column without a name. {remedy}")
            if self.is_text and any(names[written:]):
                raise BadFile(place, "it has fewer cells than there are columns. Is the file cut short? Save it again.")
            yield Row(place, cells)

    def _other_than_figures(self, cells: list[Cell], roles: dict[str, int]) -> str:
        filled, day = [cell for cell in cells if cell != ""], cells[roles["day"]]
        if self._is_total(cells, roles):
            return "totals"
        if days.looks_like_one(day):
            return ""
        is_note = len(filled) == 1 and isinstance(filled[0], str) and re.search(r"[^\W\d]{3}", filled[0])
        return "a heading or a note" if is_note or not re.search(r"\d", "".join(map(str, filled))) else ""

    def _is_total(self, cells: list[Cell], roles: dict[str, int]) -> bool:
        labels = [cells[roles[role]] for role in ("day", "vhost") if role in roles]
        return any(isinstance(cell, str) and _TOTAL.search(cell) for cell in (cells if labels[0] == "" else labels))

    def _figure_columns(self, roles: dict[str, int], names: list[str], rows: list[Row], ignored: set[str]) -> list[int]:
        others = [n for n, name in enumerate(names) if name and n not in roles.values()]
        used = [roles["value"]] if "value" in roles else []
        if not used:
            wanted = [n for n in others if names[n] not in ignored]
            used = [n for n in wanted if self.takes_all or any(_is_figure(row.cells[n]) for row in rows)]
            used = used or [n for n in wanted if all(row.cells[n] == "" for row in rows)]
        if twice := [names[n] for n in used if names.count(names[n]) > 1]:
            raise BadFile(self.header.place, f"two columns are named {quoted(twice[0])}. Rename one.")
        self.left_out += [f"{self.header.place}: the column {quoted(names[n])}" for n in others if n not in used]
        for n in (n for n in others if n not in used and names[n] not in ignored):
            self.unread |= {str(row.cells[n]): row.place for row in rows}
            pairs = {
                (row.cells[roles["vhost"]] if "vhost" in roles else "", row.cells[n]) for row in rows if row.cells[n]
            }
            if names[n] in _CURRENCY and len(pairs) > len(dict(pairs)):
                raise BadFile(
                    self.header.place, "one vhost has several currencies. Convert them, or make a figure of each."
                )
        return used


def _is_figure(cell: Cell) -> bool:
    """Or is meant as one, like a spreadsheet's #REF!, so that it is refused rather than passed over."""
    return bool(re.search(r"\d|^#|^[$€£] ?-$|^- ?[$€£]$", str(cell)))
