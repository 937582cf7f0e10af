"""A report for the terminal. Keys come last on each line, so that none is cut short or wrapped."""

from django.utils.translation import gettext as _

from reports import units
from reports.query import SECTION_TITLES
from reports.report import Report, Section

COLUMNS = ("requests", "pages", "visits", "bytes")


def render(report: Report) -> str:
    query = report.query
    zones = ", ".join(dict.fromkeys(grant.vhost.zone for grant in query.grants))
    period = _("%(first)s to %(last)s (%(zones)s)") % {
        "first": query.first,
        "last": query.last,
        "zones": zones,
    }
    parts = [
        [", ".join(grant.vhost.name for grant in query.grants), period],
        report.shortfalls.notes(),
        _totals(report.totals),
    ]
    if not report.totals["requests"]:
        parts.append([_("There were no requests in this period.")])
    if report.totals["requests"] or report.shortfalls.excluded_requests:
        parts += [_table(name, section) for name, section in report.sections.items()]
    return "\n\n".join("\n".join(lines) for lines in parts if lines) + "\n"


def _totals(totals: dict[str, int]) -> list[str]:
    width = max(len(units.number(total)) for total in totals.values())
    return [
        f"{title!s:<14}{units.number(totals[name]):>{width}}"
        + (f" {_('bytes')} ({units.size(totals[name])})" if name == "bytes" else "")
        for name, title in units.MEASURE_TITLES.items()
    ]


def _table(name: str, section: Section) -> list[str]:
    title = _(SECTION_TITLES[name])
    if not section.rows:
        return [title, "  " + _("None.")]
    cells = [[str(units.MEASURE_TITLES[column]) for column in COLUMNS]]
    cells += [[units.amount(row[column], column) for column in COLUMNS] for row in section.rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    keys = ["", *(units.label(row["key"], name) for row in section.rows)]
    lines = [
        "  ".join(["", *(cell.rjust(width) for cell, width in zip(row, widths, strict=True)), key]).rstrip()
        for row, key in zip(cells, keys, strict=True)
    ]
    if more := section.count - len(section.rows):
        lines.append("  " + _("and %(count)s more") % {"count": units.number(more)})
    return [title, *lines]
