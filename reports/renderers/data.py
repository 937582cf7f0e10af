"""A report for other programs: JSON and CSV."""

import csv
import io
import json
from typing import Any

from reports.report import TOTALS, Report

_FORMULA_STARTS = ("=", "+", "-", "@")


def as_dict(report: Report) -> dict[str, Any]:
    query, shortfalls = report.query, report.shortfalls
    return {
        "vhosts": [grant.vhost.name for grant in query.grants],
        "from": query.first.isoformat(),
        "to": query.last.isoformat(),
        "time_zones": {grant.vhost.name: grant.vhost.zone for grant in query.grants},
        "totals": report.totals,
        "sections": {name: section.rows for name, section in report.sections.items()},
        "row_counts": {name: section.count for name, section in report.sections.items()},
        "gaps": [],  # no server has a schedule to miss: logs come when they are loaded
        "pending_days": [day.isoformat() for day in shortfalls.pending_days],
        "rejected_lines": shortfalls.rejected_lines,
        "excluded_requests": shortfalls.excluded_requests,
        "notes": shortfalls.notes(),
    }


def as_json(report: Report) -> str:
    return json.dumps(as_dict(report), indent=1) + "\n"


def as_csv(report: Report) -> str:
    """One table: the totals, then each section's rows, then the notes."""
    out = io.StringIO()
    writer = csv.DictWriter(out, ["section", "key", *TOTALS])
    writer.writeheader()
    writer.writerow({"section": "totals", **report.totals})
    for name, section in report.sections.items():
        writer.writerows({**row, "section": name, "key": _no_formula(row["key"])} for row in section.rows)
    writer.writerows({"section": "notes", "key": note} for note in report.shortfalls.notes())
    return out.getvalue()


def _no_formula(key: str) -> str:
    return f"'{key}" if key.lstrip().startswith(_FORMULA_STARTS) and key != "-" else key
