"""Days as spreadsheets write them. One order of day and month must fit the whole file."""

import re
from contextlib import suppress
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from functools import cache, lru_cache

from babel.dates import get_day_names, get_month_names

from reports.business.sheets import BadFile, Cell, quoted

ORDERS = {"dmy": "day first", "mdy": "month first", "ymd": "year first"}
_LANGUAGES = ("en", "en_GB", "de", "fr", "es", "it", "nl", "pt", "sv", "da")
_MIDNIGHT = r"[ t]+(0?0:00(:00(\.0+)?)?( ?(z|utc|[+-]\d\d:?\d\d))?|12:00(:00)? ?am)$"
_SERIALS = range(30_000, 70_000)


def looks_like_one(cell: Cell) -> bool:
    return isinstance(cell, date) or (isinstance(cell, str) and bool(_readings(cell)))


def read(places: dict[Cell, str], order: str, last: date) -> tuple[dict[Cell, date], str]:
    """From the place where each cell first stands: the day of each, and how they were read."""
    readings = {cell: _readings(cell) for cell in places}
    fitting, witness = [order] if order else list(ORDERS), ""
    for cell, found in readings.items():
        if not found:
            problem = f"{quoted(cell)} is not a day" if cell != "" else "the day is missing"
            raise BadFile(places[cell], f"{problem}. Write it like 2026-03-01, with no time, or “Total” for totals.")
        if not (left := [each for each in fitting if each in found]):
            why = f"as {witness} is" if witness else "as “dates” is set"
            problem = f"{quoted(cell)} can't be read {ORDERS[fitting[0]]}, {why}. Write all days in one way."
            raise BadFile(places[cell], problem)
        if left != fitting:
            fitting, witness = left, f"{quoted(cell)} ({places[cell]})"
    if fitting[1:] and "ymd" in fitting and any(found["ymd"] > last for found in readings.values()):
        fitting.remove("ymd")  # which would otherwise fit every 13/03/26
    if len(fitting) > 1 and "dmy" in fitting and all(re.match(r"\d+\.", str(c)) for c in _unclear(readings, fitting)):
        fitting = ["dmy"]  # no country writes the month first with points
    for cell in _unclear(readings, fitting):
        choices = " or ".join(f"{readings[cell][each]} ({each})" for each in fitting)
        raise BadFile(places[cell], f"{quoted(cell)} may be {choices}. Set “dates” to the right order.")
    shown = next((cell for cell, found in readings.items() if len(set(found.values())) > 1), next(iter(readings)))
    days = {cell: found[fitting[0]] for cell, found in readings.items()}
    return days, f"{quoted(str(shown).removesuffix(' 00:00:00'))} is {days[shown].day} {days[shown]:%B %Y}"


def from_serial(cell: Cell, epoch: date) -> Cell:
    """A date cell that has lost its format is a count of days."""
    if re.fullmatch(r"[0-9]{5}([.,]0+)?", text := str(cell)) and int(text[:5]) in _SERIALS:
        return epoch + timedelta(int(text[:5]))
    return text if isinstance(cell, Decimal) else cell


def _unclear(readings: dict[Cell, dict[str, date]], orders: list[str]) -> list[Cell]:
    return [cell for cell, found in readings.items() if len({found[order] for order in orders}) > 1]


@lru_cache(4096)
def _readings(cell: Cell) -> dict[str, date]:
    """The day that it is, in each order that it can be read in."""
    if isinstance(cell, datetime):
        return dict.fromkeys(ORDERS, cell.date()) if cell.time() == time.min else {}
    if isinstance(cell, date):
        return dict.fromkeys(ORDERS, cell)
    text = re.sub(r"^([12]\d{3})(\d\d)(\d\d)$", r"\1-\2-\3", re.sub(_MIDNIGHT, "", str(cell)[:60].lower()))
    words = re.findall(r"[^\W\d_]+", re.sub(r"(?<=\d)(st|nd|rd|th|er)\b|\b(de|of)\b|[年月日]", " ", text))
    numbers, (months, weekdays) = re.findall(r"\d+", text), _names()
    named = [months[word] for word in words if word in months][-1:]  # a weekday such as “mar.” comes first
    if ":" in text or any(word not in months and word not in weekdays for word in words):
        return {}
    if named and len(numbers) == 2:
        day, year = numbers[::-1] if len(numbers[0]) == 4 else numbers
        return _in_any_order(year, named[0], day)
    if len(numbers) != 3 or re.search(r"\d,\d", text):
        return {}
    a, b, c = numbers
    if len(a) == 4:
        return _in_any_order(a, b, c)
    parts = {"dmy": (c, b, a), "mdy": (c, a, b)} | ({"ymd": (a, b, c)} if "." not in text and len(a) == 2 else {})
    return {order: day for order, each in parts.items() if (day := _day(*each))}


def _in_any_order(year: str, month: str, day: str) -> dict[str, date]:
    return dict.fromkeys(ORDERS, found) if (found := _day(year, month, day)) else {}


def _day(year: str, month: str, day: str) -> date | None:
    with suppress(ValueError):
        if len(year) in (2, 4) and len(month) <= 2 and len(day) <= 2:
            return date(int(year) + 2000 * (len(year) == 2), int(month), int(day))
    return None


@cache
def _names() -> tuple[dict[str, str], set[str]]:
    months: dict[str, str] = {}
    weekdays: set[str] = set()
    for language in _LANGUAGES:
        for names in (get_month_names("wide", locale=language), get_month_names("abbreviated", locale=language)):
            months |= {name.lower().strip("."): str(number) for number, name in names.items()}
        for names in (get_day_names("wide", locale=language), get_day_names("abbreviated", locale=language)):
            weekdays |= {name.lower().strip(".") for name in names.values()}
    return months | {"mär": "3"}, weekdays
