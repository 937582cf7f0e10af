"""The registry of dimensions. An entry here is summarised, stored, and offered as a report section."""

from dataclasses import dataclass

import polars as pl
from polars import col

from ingest.enrich.referrers import DIRECT

# What every row carries. Each adds up over days and vhosts.
MEASURES = {
    "requests": pl.len(),
    "bytes": col("bytes").sum(),
    "pages": col("page").sum(),
    "visits": col("visit").sum(),
    "bot_requests": col("bot").sum(),
}
EXCLUDED = "excluded"
OTHER = "(other)"
MAX_KEYS = 200_000  # of one dimension on one vhost-day; the rest are added up as OTHER


def gettext_noop(text: str) -> str:
    """Marks text for translation where it is shown, without importing Django."""
    return text


@dataclass(frozen=True, eq=False)
class Dimension:
    name: str
    title: str
    column: str  # of the annotated hits; blank if the summariser makes this list in another way
    where: pl.Expr | None = None
    blank: str | None = None  # the key of hits without a value, which are otherwise left out
    digits: int = 0  # keys that are numbers are padded to this, so that they sort as text
    is_time: bool = False  # sorts by key, and ignores the limit


DIMENSIONS = {
    dimension.name: dimension
    for dimension in [
        Dimension("hour_of_day", gettext_noop("Hours of the day"), "hour", digits=2, is_time=True),
        Dimension("pages", gettext_noop("Pages"), "path", where=col("page")),
        Dimension("sources", gettext_noop("Sources of visits"), "source", where=col("visit"), blank=DIRECT),
        Dimension("referrer_sites", gettext_noop("Referring sites"), "site"),
        Dimension("browsers", gettext_noop("Browsers"), "browser"),
        Dimension("systems", gettext_noop("Operating systems"), "system"),
        Dimension("paths", gettext_noop("All paths"), "path"),
        Dimension("failures", gettext_noop("Failed requests"), "path", where=col("status") >= 400, blank="(none)"),
        Dimension("status", gettext_noop("Status codes"), "status", blank="-"),
        Dimension("hosts", gettext_noop("Hosts"), "client"),
        Dimension(EXCLUDED, gettext_noop("Excluded by rules"), ""),
    ]
}
