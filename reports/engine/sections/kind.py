"""What a section is, and what it is made from."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import date

import polars as pl
from django.db.models import Q
from django.utils.translation import gettext as _

from ingest.counting.dimensions import DIMENSIONS, Listing
from reports.engine.sources import SectionData

PLAIN = ("requests", "pages", "visits", "bytes")


@dataclass(frozen=True)
class Material:
    source: SectionData
    stored: SectionData  # never filtered
    day_before: Callable[[], tuple[SectionData, SectionData] | None]  # likewise, both
    first: date
    last: date  # of its days that have ended
    vhosts: dict[int, str]
    vhost_days: Q
    measure: str = ""  # the only one of the timings that is wanted


@dataclass(frozen=True)
class Kind:
    name: str
    title: str
    # `key`, numbers, and perhaps `cut`, if a row lacks what was too much to keep
    rows: Callable[[Material], pl.DataFrame]
    parts: tuple[str, ...] = ()  # the dimensions that its keys are of
    heading: str = ""  # of its keys, if they are of no dimension
    columns: tuple[str, ...] = PLAIN  # those that people are shown
    order: str = "requests"  # blank if its rows have an order of their own, and then it ignores the limit
    needs: str = ""  # a fact that not every format logs
    note: str = ""
    filtered_note: str = ""  # said instead, in a report with filters
    axis: Callable[[date, date], list[str]] | None = None  # by time: all keys of a range, unless they are too many
    most_days: int = 0  # of a range that it is made for
    confidential: bool = False  # it tells of the business, or of its rules
    # What it reads from its source:
    listing: Listing | None = None
    by_day: bool = False
    totals: bool = False

    @property
    def private(self) -> bool:
        """No share link shows it."""
        return self.confidential or any(DIMENSIONS[name].private for name in self.parts if name in DIMENSIONS)

    @property
    def headings(self) -> list[str]:
        return (
            [_("Range") if name == "range" else _(DIMENSIONS[name].title) for name in self.parts]
            if not self.heading
            else [_(self.heading)]
        )
