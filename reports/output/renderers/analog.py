"""A report in the layout of Analog's OUTPUT COMPUTER, for the sections that Analog has. See docs/other-tools.md."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import date
from importlib.metadata import version
from typing import IO

from django.utils import timezone

from ingest.enrich import scales
from ingest.frames.special_keys import BOTS, NONE, UNKNOWN
from reports.engine.report import Report, Row, Section
from reports.output.renderers import words
from reports.output.renderers.data import no_formula
from reports.wording import labels

Fields = list[object]
_WEEKDAYS = ["Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun"]
_SIZES = ["0", "1B-  10B", "11B- 100B", "101B-  1kB", "1kB- 10kB", "10kB-100kB", "100kB-  1MB", "1MB- 10MB"]
_SIZES += ["10MB-100MB", "100MB-  1GB", ">  1GB"]
_NAMES = {NONE: "[none]", UNKNOWN: "[unknown]", BOTS: "[robots]"}
_SORT_LETTERS = {"requests": "r", "pages": "p", "bytes": "b"}


def _numbers(key: str) -> Fields:
    return list(re.findall(r"[0-9]+", key))


def _monday(week: str) -> Fields:
    return _numbers(date.fromisoformat(week).isoformat())


def _weekday(key: str) -> Fields:
    return [_WEEKDAYS[int(key[0]) - 1], *_numbers(key)[1:]]


def _size(key: str) -> Fields:
    return [_SIZES[list(scales.SIZES.steps).index(key)].rjust(11)]


def _seconds(key: str) -> Fields:
    top = scales.RESPONSE_TIMES.steps[key] / 1000
    return [f"<= {top:g}" if top <= 60 else "> 60"]


@dataclass(frozen=True)
class Layout:
    letter: str
    columns: str  # Analog's own by default, less the date of the last request
    name: Callable[[str], Fields] = lambda key: [_NAMES.get(key, key)]
    busiest: bool = False


LAYOUTS = {
    "yearly": Layout("1", "RP", _numbers, busiest=True),
    "quarterly": Layout("Q", "RP", _numbers, busiest=True),
    "monthly": Layout("m", "RP", _numbers, busiest=True),
    "weekly": Layout("W", "RP", _monday, busiest=True),
    "daily": Layout("D", "RP", _numbers, busiest=True),
    "weekday": Layout("d", "RP", _weekday),
    "hourly": Layout("H", "RP", lambda key: _numbers(key)[:4], busiest=True),
    "hour_of_week": Layout("w", "RP", _weekday),
    "hour_of_day": Layout("h", "RP", _numbers),
    "quarter_hourly": Layout("4", "RP", _numbers, busiest=True),
    "quarter_hour_of_day": Layout("6", "RP", _numbers),
    "five_minutes": Layout("5", "RP", _numbers, busiest=True),
    "five_minutes_of_day": Layout("7", "RP", _numbers),
    "countries": Layout("o", "lRb", lambda key: [_NAMES.get(key, f".{key.lower()}")]),
    "networks": Layout("Z", "lRb"),
    "hosts": Layout("S", "Rb"),
    "users": Layout("u", "Rb"),
    "referrers": Layout("f", "lR"),
    "referrer_sites": Layout("s", "lR", lambda key: [f"http://{key}/"]),
    "search_terms": Layout("N", "R"),
    "site_searches": Layout("Y", "R"),
    "browsers": Layout("b", "lNRP"),
    "systems": Layout("p", "lNRP"),
    "vhosts": Layout("v", "Rb"),
    "status": Layout("c", "R", lambda key: [labels.of_key(key, "status")]),
    "response_time_ranges": Layout("P", "R", _seconds),
    "sizes": Layout("z", "Rb", _size),
    "file_types": Layout("t", "lRb", lambda key: ["[no extension]" if key == NONE else key]),
    "directories": Layout("i", "lRb", lambda key: ["[root directory]" if key == "/" else key]),
    "redirects": Layout("E", "lR"),
    "failures": Layout("I", "lR"),
    "paths": Layout("r", "lRb"),
}


def write(report: Report, file: IO[bytes]) -> None:
    lines = [["x", *fields] for fields in _general(report)]
    for name, layout in LAYOUTS.items():
        if (section := report.sections.get(name)) and section.rows:
            lines += [[layout.letter, *fields] for fields in _section(report, section, layout)]
    file.write("".join("\t".join(str(no_formula(each)) for each in fields) + "\n" for fields in lines).encode())


def _general(report: Report) -> Iterator[Fields]:
    totals, times = report.totals, report.extra["five_minutes"].rows

    def answered(pattern: str) -> int:
        return sum(row["requests"] for row in report.extra["status"].rows if re.match(pattern, row["key"]))

    yield ["VE", f"Daybook {version('daybook')}"]
    yield ["HN", words.title(report)]
    yield ["PS", *_numbers(f"{timezone.localtime():%F %R}")]
    if times:
        yield from (["FR", *_numbers(times[0]["key"])], ["LR", *_numbers(times[-1]["key"])])
    yield from (["GP", *_numbers(str(gap.day)), gap.server] for gap in report.shortfalls.gaps)
    counts = {
        "SR": answered("2|304"),
        "PR": totals["pages"],
        "FL": answered("[4-9]"),
        "RR": answered("3(?!04)"),
        "NC": answered("-"),
        "NF": report.sections["paths"].count if "paths" in report.sections else 0,
        "NH": totals["hosts"],
        "CL": report.shortfalls.rejected_lines,
        "UL": report.shortfalls.excluded_requests,
        "BT": totals["bytes"],
    }
    yield from ([code, count] for code, count in counts.items() if count or code in ("SR", "PR", "BT"))


def _section(report: Report, section: Section, layout: Layout) -> Iterator[Fields]:
    query, kind, rows = report.query, section.kind, section.as_read()
    if section.order:
        yield ["*f", f"-{query.limit}R", _SORT_LETTERS.get(section.order, "r")]
    elif keys := kind.axis(query.first, query.last) if kind.axis else []:  # Analog lists quiet times too
        found = {row["key"]: row for row in rows}
        keys = [key for key in keys if not layout.busiest or rows[0]["key"] <= key <= rows[-1]["key"]]
        rows = [found.get(key, {"key": key, "requests": 0, "pages": 0}) for key in keys]
    for rank, row in enumerate(rows, 1):
        if row.get("depth") == 0 and row["key"] == "/":  # there, the root holds only what is in no directory
            tops = [other for other in rows if other["depth"] == 1]
            if section.count > len(rows) or not (row := _less(row, tops))["requests"]:
                continue
        share = 100 * row.get("bytes", 0) / (report.totals["bytes"] or 1)
        values = {"l": row.get("depth") or 1, "N": rank, "R": row["requests"], "P": row["pages"], "b": f"{share:.3f}"}
        yield [layout.columns, *(values[letter] for letter in layout.columns), *layout.name(row["key"])]
    if layout.busiest:
        top = max(rows, key=lambda row: row["pages"])
        yield ["*BT", "P", top["pages"], *layout.name(top["key"])]


def _less(row: Row, others: list[Row]) -> Row:
    return row | {name: row[name] - sum(other[name] for other in others) for name in ("requests", "pages", "bytes")}
