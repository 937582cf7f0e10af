"""From a file to daily figures, with an account of how it was read."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from datetime import date, timedelta
from decimal import Decimal
from typing import Any, NamedTuple

from django.utils import timezone

from customers import names
from reports.business import amounts, days, layout, sheets
from reports.business.layout import Entry, Table
from reports.business.sheets import BadFile, quoted
from reports.wording.exceptions import BadQuery

FIRST_DAY = date(1990, 1, 1)
MOST_NAMES = 100
CHOICES = {"dates": tuple(days.ORDERS), "decimal": tuple(amounts.MARKS), "encoding": sheets.ENCODINGS}


@dataclass(frozen=True)
class Options:
    """What settles a file's ambiguities. All may be blank."""

    vhost: str = ""  # of the rows that name none
    dates: str = ""
    decimal: str = ""
    encoding: str = ""
    sheet: str = ""
    ignore: str = ""  # columns, separated by commas

    @classmethod
    def of(cls, given: Mapping[str, Any]) -> "Options":
        texts = {each.name: (given.get(each.name) or "").strip() for each in fields(cls)}
        for name, choices in CHOICES.items():
            texts[name] = texts[name].lower()
            if texts[name] not in ("", *choices):
                raise BadQuery(f"“{name}” can't be {quoted(texts[name])}. Choose from: {', '.join(choices)}.")
        return cls(**texts)


class Given(NamedTuple):
    place: str
    vhost: str
    day: date
    figure: str
    value: Decimal | None  # none where its cell is empty


@dataclass
class Reading:
    values: list[Given]
    how: dict[str, str]
    left_out: list[str]
    hosts_left_out: dict[str, str]  # with their places


def read(name: str, data: bytes, options: Options) -> Reading:
    found = sheets.read(name, data, options.encoding, layout.is_header)
    if options.sheet and found and found[0].name:
        titles = ", ".join(quoted(sheet.name) for sheet in found)
        if not (found := [sheet for sheet in found if sheet.name.lower() == options.sheet.lower()]):
            raise BadFile(name, f"it has no sheet {quoted(options.sheet)}. Set “sheet” to one of {titles}.")
    tables = [(sheet, table) for sheet in found if (table := Table.on(sheet))]
    if not tables:
        remedy = "Begin with a row like “day,vhost,revenue” or “day,vhost,figure,value”."
        raise BadFile(name, f"none of its first {sheets.HEAD_ROWS} rows names a column “day” or “date”. {remedy}")
    ignored = set(map(layout.figure_name, options.ignore.split(",")))
    entries = [
        Entry(entry.place, days.from_serial(entry.day, sheet.epoch), *entry[2:])
        for sheet, table in tables
        for entry in table.entries(options.vhost, ignored)
    ]
    if not entries:
        raise BadFile(tables[0][1].header.place, "no figures follow these column names. Add rows with numbers.")
    if len({entry.figure for entry in entries}) > MOST_NAMES:
        raise BadFile(name, f"it names over {MOST_NAMES} figures. Check its column names, or split it.")
    left_out = [f"{name}: the sheet {quoted(s.name)}" for s in found if all(s is not each for each, _ in tables)]
    left_out += [what for _, table in tables for what in table.left_out]
    hosts = {_host(text): place for _, table in tables for text, place in table.unread.items() if "." in text}
    values, how = _values(entries, options)
    return Reading(values, {"file": tables[0][0].form, **how}, left_out, hosts)


def _values(entries: list[Entry], options: Options) -> tuple[list[Given], dict[str, str]]:
    places: dict[sheets.Cell, str] = {}
    for entry in entries:
        places.setdefault(entry.day, entry.place)
    last = timezone.localdate() + timedelta(1)  # it may be tomorrow where the vhost is
    day_of, dates = days.read(places, options.dates, last)
    entries = [
        entry for entry in entries if entry.value != "" or day_of[entry.day] <= last
    ]  # a template's rows to come
    for cell, day in {entry.day: day_of[entry.day] for entry in entries}.items():
        if not FIRST_DAY <= day <= last:
            when = "in the future" if day > last else f"before {FIRST_DAY.year}"
            raise BadFile(places[cell], f"{quoted(cell)} is {day}, which is {when}. Correct it, or set “dates”.")
    number_of, numbers = amounts.read(entries, options.decimal)
    hosts = {spelling: _host(spelling) for spelling in {entry.vhost for entry in entries}}
    values = [Given(e.place, hosts[e.vhost], day_of[e.day], e.figure, number_of.get(e.value)) for e in entries]
    seen: dict[tuple[str, date, str], Given] = {}
    for each in values:
        if (first := seen.setdefault((each.vhost, each.day, each.figure), each)) is not each:
            problem = f"{quoted(each.figure)} of {each.vhost} on {each.day} is also in {first.place}."
            raise BadFile(each.place, f"{problem} Keep one or add them up; for one of several sheets, set “sheet”.")
    return values, {"dates": dates, "numbers": numbers}


def _host(spelling: str) -> str:
    """Spreadsheets make links of host names."""
    return names.normalise(spelling.lower().removeprefix("https://").removeprefix("http://").removesuffix("/"))
