"""Numbers as spreadsheets write them. One decimal mark must fit the whole file."""

import re
from decimal import ROUND_HALF_UP, Decimal
from functools import cache

from babel.numbers import list_currencies

from reports.business.layout import Entry
from reports.business.sheets import BadFile, Cell, quoted
from reports.models import BusinessFigure

MARKS = {"point": ".", "comma": ","}
_STEP, _LIMIT = Decimal(10) ** -BusinessFigure.DECIMALS, 10**BusinessFigure.DIGITS
_CURRENCY = re.compile(r"[A-Z]{0,2}[$¢£¥₠-⃀]|(?<![^\W\d])(?:[A-Z]{3}|kr\.?|Fr\.|zł|Kč|Ft|lei|円)(?![^\W\d])")
_SIGNED = re.compile(r"\((?P<a>.+)\)|- ?(?P<b>.+)|(?P<c>.+?) ?-|\+? ?(?P<plain>.+)")
_DIGITS = {
    name: re.compile(
        rf"(?=.?\d)(\d*|[1-9]\d{{0,2}}([{group} '’])(\d{{2,3}}\2)*\d{{3}})(\{MARKS[name]}\d*)?([eE][+-]?\d{{1,2}})?"
    )
    for name, group in {"point": ",", "comma": "."}.items()
}


def read(entries: list[Entry], mark: str) -> tuple[dict[Cell, Decimal], str]:
    """The number in each cell that isn't empty, and how they were read."""
    firsts = {entry.value: entry for entry in reversed(entries) if entry.value != ""}
    readings = {cell: _readings(firsts[cell]) for cell in dict.fromkeys(e.value for e in entries if e.value != "")}
    fitting, witness = [mark] if mark else list(MARKS), ""
    for cell, found in readings.items():
        if not (left := [each for each in fitting if each in found]):
            why = f"which {witness} has" if witness else "which “decimal” is set to"
            problem = f"{quoted(cell)} doesn't go with a decimal {fitting[0]}, {why}. Write all numbers in one way."
            raise BadFile(firsts[cell].place, problem)
        if left != fitting:
            fitting, witness = left, f"{quoted(cell)} ({firsts[cell].place})"
    unclear = [cell for cell, found in readings.items() if len(set(found.values())) > 1]
    if unclear and len(fitting) > 1:
        choices = " or ".join(f"{plain(number)} (decimal {name})" for name, number in readings[unclear[0]].items())
        problem = f"{quoted(unclear[0])} may be {choices}. Set “decimal” to point or comma."
        raise BadFile(firsts[unclear[0]].place, problem)
    _check_currencies(entries)
    numbers = {cell: _kept(found[fitting[0]], firsts[cell]) for cell, found in readings.items()}
    rounded = [cell for cell, number in numbers.items() if number != readings[cell][fitting[0]]]
    marked = [cell for cell, found in readings.items() if len(found) == 1]
    shown = dict.fromkeys([*(unclear or marked or list(readings))[:1], *rounded[:1]])
    return numbers, ", and ".join(f"{quoted(cell)} is {plain(numbers[cell])}" for cell in shown)


def plain(number: Decimal) -> str:
    return f"{number.normalize() + 0:f}"


def _readings(entry: Entry) -> dict[str, Decimal]:
    """The number that it is, with each decimal mark that it can be read with."""
    if isinstance(entry.value, Decimal) and entry.value.is_finite():
        return dict.fromkeys(MARKS, entry.value)
    text, found = _parted(str(entry.value))[0], {}
    # A dash alone is an accountant's zero, and after the decimal mark it says that there are no cents.
    if signed := _SIGNED.fullmatch(re.sub(r"(?:^|(?<=\d[.,]))-+(?=\)?$)", "0", re.sub("[−–—]", "-", text))):
        digits, sign = signed[signed.lastgroup or 0].strip(), "" if signed["plain"] else "-"
        for name, mark in MARKS.items():
            if match := _DIGITS[name].fullmatch(digits):
                found[name] = Decimal(sign + digits.replace(match[2] or " ", "").replace(mark, "."))
    if not found:
        problem = "is a share, and shares don't add up over days" if text.endswith("%") else "is not a number"
        remedy = "Write a number or leave it empty, or name the column in “ignore”."
        raise BadFile(entry.place, f"{quoted(entry.value)}, for {quoted(entry.figure)}, {problem}. {remedy}")
    return found


def _parted(text: str) -> tuple[str, str]:
    """Without its currency, and that."""
    found = _CURRENCY.search(text)
    if not found or (re.fullmatch("[A-Z]{3}", found[0]) and found[0] not in _codes()):
        return text, ""
    before, after = text[: found.start()].strip(), text[found.end() :].strip()
    return (text, "") if re.search(r"\d", before) and re.search(r"\d", after) else (before + after, found[0])


def _check_currencies(entries: list[Entry]) -> None:
    seen: dict[tuple[str, str], str] = {}
    for entry in entries:
        currency = _parted(entry.value)[1] if isinstance(entry.value, str) else ""
        if currency and (other := seen.setdefault((entry.vhost, entry.figure), currency)) != currency:
            remedy = "Convert them, or make a figure of each currency."
            raise BadFile(entry.place, f"{quoted(entry.figure)} is in {currency} here, and in {other} above. {remedy}")


def _kept(number: Decimal, entry: Entry) -> Decimal:
    if not -_LIMIT + 1 <= number <= _LIMIT - 1:
        problem = f"{quoted(entry.value)} has over {BusinessFigure.DIGITS} digits. Give the figure in a larger unit."
        raise BadFile(entry.place, problem)
    return number.quantize(_STEP, ROUND_HALF_UP)


@cache
def _codes() -> set[str]:
    return list_currencies()
