"""What a report is asked for, and reading that from what a person typed."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from datetime import date, timedelta

from django.db.models import Q
from django.utils.translation import gettext as _
from django.utils.translation import gettext_noop

from customers.access import Grant
from ingest.dimensions import DIMENSIONS

DAILY = "daily"
SECTION_TITLES = {DAILY: gettext_noop("Days"), **{name: d.title for name, d in DIMENSIONS.items()}}
DEFAULT_LIMIT = 20


class BadQuery(Exception):
    """The message is for whoever asked."""


@dataclass(frozen=True)
class Query:
    grants: list[Grant]
    first: date
    last: date
    sections: tuple[str, ...] = ()
    limit: int = DEFAULT_LIMIT
    offset: int = 0
    order: str = "requests"  # the measure that lists sort by; rows without any of it are left out
    search: str = ""
    totals: bool = True
    timeline: str | None = None  # also give the totals of each "day", "month" or "year"

    def __post_init__(self) -> None:
        if not self.grants:
            raise BadQuery(_("Name at least one site (vhost)."))
        if self.last < self.first:
            raise BadQuery(
                _("The range ends (%(last)s) before it begins (%(first)s). Swap the two days.")
                % {"first": self.first, "last": self.last}
            )

    @property
    def days(self) -> int:
        return (self.last - self.first).days + 1

    def period_before(self) -> "Query | None":
        if self.first.toordinal() <= self.days:
            return None
        return replace(self, first=self.first - timedelta(self.days), last=self.first - timedelta(1))

    def vhost_days(self) -> Q:
        return granted_days(self.grants) & Q(day__range=(self.first, self.last))


def granted_days(grants: list[Grant]) -> Q:
    """The condition that keeps a table of vhost-days to what the guard granted."""
    allowed = Q(vhost__in=[grant.vhost.pk for grant in grants if grant.since == date.min])
    for grant in grants:
        if grant.since != date.min:
            allowed |= Q(vhost=grant.vhost.pk, day__gte=grant.since)
    return allowed


def parse(grants: list[Grant], first: str, last: str, sections: Iterable[str] = (), limit: str = "") -> Query:
    return Query(
        grants,
        parse_day(first, _("first day (from)")),
        parse_day(last, _("last day (to)")),
        parse_sections(sections),
        parse_count(limit, _("limit")) if limit else DEFAULT_LIMIT,
    )


def parse_day(text: str, what: str) -> date:
    if not text:
        raise BadQuery(_("The %(what)s is missing. Write it like 2026-03-01.") % {"what": what})
    try:
        return date(*map(int, re.findall(r"^(\d{4})-(\d\d?)-(\d\d?)$", text.strip())[0]))
    except (ValueError, IndexError):
        message = _("The %(what)s, “%(text)s”, is not a date. Write it as year-month-day, like 2026-03-01.")
        raise BadQuery(message % {"what": what, "text": text}) from None


def parse_sections(lists: Iterable[str]) -> tuple[str, ...]:
    names = [name.strip().lower() for each in lists for name in each.split(",") if name.strip()]
    for name in names:
        if name not in (*SECTION_TITLES, "all"):
            message = _("There is no section “%(name)s”. Choose from: all, %(choices)s.")
            raise BadQuery(message % {"name": name, "choices": ", ".join(SECTION_TITLES)})
    return tuple(SECTION_TITLES if not names or "all" in names else dict.fromkeys(names))


def parse_count(text: str, what: str) -> int:
    if not re.fullmatch(r"0*[1-9][0-9]{0,8}", text.strip()):
        message = _("The %(what)s, “%(text)s”, must be a whole number from 1 to 999999999.")
        raise BadQuery(message % {"what": what, "text": text})
    return int(text)
