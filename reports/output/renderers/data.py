"""A report for other programs: JSON and CSV."""

import csv
import io
import json
import re
from typing import IO, Any

from reports.engine.report import TOTALS, Report, Row
from reports.output.renderers import words

FORMULA = r"^\s*(?:[=+@]|-.)"  # what a spreadsheet would run; a lone - is just a dash


def as_dict(report: Report) -> dict[str, Any]:
    """Return the report as the JSON of the API and the command. `schemas.Report` describes it."""
    query = report.query
    shortfalls = report.shortfalls
    sections = report.sections
    return {
        "vhosts": [grant.vhost.name for grant in query.grants],
        "from": query.first.isoformat(),
        "to": query.last.isoformat(),
        "time_zones": {grant.vhost.name: grant.vhost.zone for grant in query.grants},
        "filters": list(map(str, query.filters)),
        "totals": {name: report.totals[name] for name in TOTALS},
        "sections": {name: section.rows for name, section in sections.items()},
        "row_counts": {name: section.count for name, section in sections.items()},
        "next_offset": _find_next_offset(report),
        "unavailable": [name for name, section in sections.items() if section.unavailable],
        "section_notes": {name: section.note for name, section in sections.items() if section.note},
        "gaps": [gap.as_dict() for gap in shortfalls.gaps],
        "frozen_days": [day.isoformat() for day in shortfalls.frozen_days],
        "pending_days": [day.isoformat() for day in shortfalls.pending_days],
        "rejected_lines": shortfalls.rejected_lines,
        "rejected_in_shared_logs": shortfalls.rejected_in_shared_logs,
        "rejected_measures": shortfalls.rejected_measures,
        "excluded_requests": shortfalls.excluded_requests,
        "notes": shortfalls.notes(),
    }


def _find_next_offset(report: Report) -> int | None:
    """Return where the next page begins, or None if no list has more rows."""
    end = report.query.offset + report.query.limit
    if any(section.order and section.count > end for section in report.sections.values()):
        return end
    return None


def write_json(report: Report, file: IO[bytes]) -> None:
    file.write(json.dumps(as_dict(report)).encode() + b"\n")


def write_csv(report: Report, file: IO[bytes]) -> None:
    """Write one table: the totals, then each section's rows, then the notes."""
    rows = [{"section": "totals", **{name: report.totals[name] for name in TOTALS}}]
    notes = [*words.describe_filters(report), *report.shortfalls.notes()]
    for name, section in report.sections.items():
        rows += [{"section": name, **_flatten_parts(row)} for row in section.rows]
        if section.note:
            notes.append(f"{name}: {section.note}")
    rows += [{"section": "notes", "key": note} for note in notes]

    columns = dict.fromkeys(["section", "key", *TOTALS])  # a dict keeps each once, in the order of first use
    for row in rows:
        columns.update(dict.fromkeys(row))
    out = io.StringIO()
    writer = csv.DictWriter(out, columns)
    writer.writeheader()
    for row in rows:
        writer.writerow({name: escape_formula(value) for name, value in row.items()})
    file.write(out.getvalue().encode())


def _flatten_parts(row: Row) -> Row:
    """Give each part of a row's key a column of its own."""
    flat = dict(row)
    flat.update(flat.pop("parts", {}))
    return flat


def escape_formula(value: Any) -> Any:
    """Put an apostrophe before a text that a spreadsheet would run. Logs hold whatever strangers send."""
    if isinstance(value, str) and re.match(FORMULA, value):
        return f"'{value}"
    return value
