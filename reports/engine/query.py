"""What a report is asked for, and reading that from what a person typed."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from datetime import date, timedelta

from dateutil.relativedelta import relativedelta
from django.db.models import Q
from django.utils.translation import gettext as _

from customers.access import Grant
from ingest.counting.dimensions import DIMENSIONS, MEASURES
from reports.engine import filters as filtering
from reports.engine.filters import Filter
from reports.engine.sections import SECTIONS, USUAL, lists
from reports.engine.sections.kind import Kind
from reports.wording.exceptions import BadQuery as BadQuery

DEFAULT_LIMIT = 20
ORDERS = (*MEASURES, "mean_ms", "total_ms", "count", "users", "mean", "p50", "p75", "p95", "p99")


@dataclass(frozen=True)
class Query:
    grants: list[Grant]
    first: date
    last: date
    sections: tuple[str, ...] = ()
    limit: int = DEFAULT_LIMIT
    offset: int = 0
    order: str = ""  # the column that lists sort by, where they have it
    search: str = ""
    among: tuple[str, ...] = ()  # only the rows with these keys
    measure: str = ""  # only these timings. Unlike a filter, it needs no detail
    paged: bool = False  # sections with an order of their own are sorted, searched and limited too
    filters: tuple[Filter, ...] = ()
    by: tuple[str, ...] = ()  # dimensions, which add the section "breakdown"
    extra: tuple[str, ...] = ()  # sections that a renderer needs in whole
    totals: bool = True
    compared: bool = False  # also give the totals of the days that have ended
    only: str = ""  # count just this measure, which is quicker, and leave out the rows that have none of it

    def __post_init__(self) -> None:
        if not self.grants:
            raise BadQuery(_("Name at least one site (vhost)."))
        if self.last < self.first:
            raise BadQuery(
                _("The range ends (%(last)s) before it begins (%(first)s). Swap the two days.")
                % {"first": self.first, "last": self.last}
            )
        if self.grants[0].public and (
            any(DIMENSIONS[each.dimension].private for each in self.filters) or any(k.private for k in self.kinds())
        ):
            raise BadQuery(_("A shared dashboard does not show that."))
        hosts = [each.value for each in self.filters if each.dimension == "host" and each.operator.startswith("=")]
        if any(re.fullmatch(r"[0-9a-f.:]+(/(?!24$|48$)[0-9]+)?", host) for host in hosts) and any(
            g.vhost.masked for g in self.grants
        ):
            raise BadQuery(_("This site’s addresses are masked. Filter on a /24 or /48, like host=192.0.2.0/24."))

    @property
    def days(self) -> int:
        return (self.last - self.first).days + 1

    @property
    def last_ended(self) -> date:
        today = min(vhost.today() for vhost in {grant.vhost.zone: grant.vhost for grant in self.grants}.values())
        return min(self.last, today - timedelta(1))

    def kinds(self) -> list[Kind]:
        breakdown = [lists.breakdown(tuple(DIMENSIONS[name] for name in self.by))] if self.by else []
        return [*breakdown, *(SECTIONS[name] for name in dict.fromkeys(self.sections + self.extra))]

    def period_before(self) -> "Query | None":
        if self.first.toordinal() <= self.days:
            return None
        return replace(self, first=self.first - timedelta(self.days), last=self.first - timedelta(1))

    def year_before(self) -> "Query | None":
        if self.first.year == date.min.year:
            return None
        return replace(self, first=self.first - relativedelta(years=1), last=self.last - relativedelta(years=1))

    def vhost_days(self) -> Q:
        return granted_days(self.grants) & Q(day__range=(self.first, self.last))


def granted_days(grants: list[Grant]) -> Q:
    """The condition that keeps a table of vhost-days to what the guard granted."""
    allowed = Q(vhost__in=[grant.vhost.pk for grant in grants if grant.since == date.min])
    for grant in grants:
        if grant.since != date.min:
            allowed |= Q(vhost=grant.vhost.pk, day__gte=grant.since)
    return allowed


def parse(
    grants: list[Grant],
    first: str,
    last: str,
    sections: Iterable[str] = (),
    limit: str = "",
    *,
    filters: Iterable[str] = (),
    by: Iterable[str] = (),
    sort: str = "",
    offset: str = "",
    search: str = "",
) -> Query:
    dimensions = parse_breakdown(by)
    return Query(
        grants,
        *parse_range(first, last),
        parse_sections(sections) or (() if dimensions else USUAL),
        parse_count(limit, _("limit")) if limit else DEFAULT_LIMIT,
        parse_count(offset, _("offset"), least=0) if offset else 0,
        parse_order(sort),
        search.strip(),
        filters=filtering.parse(filters),
        by=dimensions,
    )


def parse_range(first: str, last: str) -> tuple[date, date]:
    return parse_day(first, _("first day (from)")), parse_day(last, _("last day (to)"))


def parse_day(text: str, what: str) -> date:
    if not text:
        raise BadQuery(_("The %(what)s is missing. Write it like 2026-03-01.") % {"what": what})
    try:
        return date(*map(int, re.findall(r"^(\d{4})-(\d\d?)-(\d\d?)$", text.strip())[0]))
    except (ValueError, IndexError):
        message = _("The %(what)s, “%(text)s”, is not a date. Write it as year-month-day, like 2026-03-01.")
        raise BadQuery(message % {"what": what, "text": text}) from None


def parse_sections(lists: Iterable[str]) -> tuple[str, ...]:
    names = names_in(lists)
    for name in names:
        if name not in (*SECTIONS, "all"):
            message = _("There is no section “%(name)s”. Choose from: all, %(choices)s.")
            raise BadQuery(message % {"name": name, "choices": ", ".join(SECTIONS)})
    return tuple(SECTIONS if "all" in names else dict.fromkeys(names))


def parse_breakdown(lists: Iterable[str]) -> tuple[str, ...]:
    names = tuple(dict.fromkeys(filtering.dimension_named(name).name for name in names_in(lists)))
    if len(names) > 2:
        raise BadQuery(_("A breakdown is by one or two dimensions. Filter on the others."))
    return names


def parse_order(text: str) -> str:
    if (order := text.strip().lower()) not in ("", *ORDERS):
        message = _("Lists can't be sorted by “%(name)s”. Choose from: %(choices)s.")
        raise BadQuery(message % {"name": text, "choices": ", ".join(ORDERS)})
    return order


def parse_count(text: str, what: str, least: int = 1) -> int:
    if not re.fullmatch(r"[0-9]{1,9}", text.strip()) or int(text) < least:
        message = _("The %(what)s, “%(text)s”, must be a whole number from %(least)s to 999999999.")
        raise BadQuery(message % {"what": what, "text": text, "least": least})
    return int(text)


def names_in(lists: Iterable[str]) -> list[str]:
    return [name.strip().lower() for each in lists for name in each.split(",") if name.strip()]
