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
    query, shortfalls, sections = report.query, report.shortfalls, report.sections
    return {
        "vhosts": [grant.vhost.name for grant in query.grants],
        "from": query.first.isoformat(),
        "to": query.last.isoformat(),
        "time_zones": {grant.vhost.name: grant.vhost.zone for grant in query.grants},
        "filters": list(map(str, query.filters)),
        "totals": {name: report.totals[name] for name in TOTALS},
        "sections": {name: section.rows for name, section in sections.items()},
        "row_counts": {name: section.count for name, section in sections.items()},
        "next_offset": query.offset + query.limit
        if any(section.order and section.count > query.offset + query.limit for section in sections.values())
        else None,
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


def write_json(report: Report, file: IO[bytes]) -> None:
    file.write(json.dumps(as_dict(report)).encode() + b"\n")


def write_csv(report: Report, file: IO[bytes]) -> None:
    """One table: the totals, then each section's rows, then the notes."""
    rows = [{"section": "totals", **{name: report.totals[name] for name in TOTALS}}]
    rows += [{"section": name, **flat(row)} for name, section in report.sections.items() for row in section.rows]
    notes = [*words.scope(report)[1:], *report.shortfalls.notes()]
    notes += [f"{name}: {section.note}" for name, section in report.sections.items() if section.note]
    rows += [{"section": "notes", "key": note} for note in notes]
    out = io.StringIO()
    writer = csv.DictWriter(out, dict.fromkeys(["section", "key", *TOTALS, *(name for row in rows for name in row)]))
    writer.writeheader()
    writer.writerows({name: no_formula(value) for name, value in row.items()} for row in rows)
    file.write(out.getvalue().encode())


def flat(row: Row) -> Row:
    """With a column for each part of its key."""
    return {name: value for name, value in row.items() if name != "parts"} | dict(row.get("parts", {}))


def no_formula(value: Any) -> Any:
    return f"'{value}" if isinstance(value, str) and re.match(FORMULA, value) else value
