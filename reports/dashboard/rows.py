"""A section's rows on the dashboard, each with the link that filters the page by it."""

from collections.abc import Sequence

from ingest.counting.dimensions import DIMENSIONS
from ingest.frames.special_keys import NONE, OTHER
from reports.dashboard.cards import TABS
from reports.dashboard.selection import Selection
from reports.engine.filters import Filter
from reports.engine.report import Row, Section
from reports.output import tables

LONGEST_LINKED = 2000  # percent-encoded, it must fit in a URL


def linked(
    selection: Selection, section: Section, columns: Sequence[str] = (), rows: list[Row] | None = None
) -> tables.Table:
    table = tables.table(section, columns, rows)
    for line in table.lines:
        line.link = _link(selection, section, line.row)
    return table


def _link(selection: Selection, section: Section, row: Row) -> str:
    kind = section.kind
    keys = dict(zip(kind.parts, section.keys(row), strict=False))
    if kind.name == "vhosts":
        return selection.link_to_dashboard(vhost=row["key"])
    if not keys or keys.keys() - DIMENSIONS.keys():
        return ""
    if any(key in (OTHER, NONE, "") and key != DIMENSIONS[name].blank for name, key in keys.items()):
        return ""
    if len(row["key"].encode()) > LONGEST_LINKED:
        return ""
    also = TABS[kind.name].filters if kind.name in TABS else ()
    return selection.link_with(*(str(Filter.exactly(name, key)) for name, key in keys.items()), *also)
