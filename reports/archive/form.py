"""What the report form offers, and reading what was chosen in it."""

from dataclasses import dataclass
from datetime import timedelta
from itertools import zip_longest
from typing import Any

from django.http import Http404, QueryDict
from django.utils import timezone
from django.utils.translation import gettext as _

from customers.access import Reader, guard, visible_vhosts
from customers.models import Customer
from ingest.counting.dimensions import MEASURES
from ingest.frames.text import printable
from reports.dashboard.bar import filter_choices
from reports.engine import filters, query, sections
from reports.engine.query import Query
from reports.output import renderers

SPARE_FILTERS = 2
_FILTER_FIELDS = ("dimension", "operator", "value")


@dataclass
class ReportForm:
    """Its data is a POST of itself, or the parameters of the dashboard that links here."""

    user: Reader
    data: QueryDict

    def query(self) -> Query:
        return query.parse(
            guard(self.user, self._vhost_names()), self._text("from"), self._text("to"), **self.options()
        )

    def options(self) -> dict[str, Any]:
        chosen, by = self.data.getlist("sections"), list(filter(None, self.data.getlist("by")))
        if not (chosen or by or renderers.format_named(self.format).of_detail):
            raise query.BadQuery(_("Tick at least one section."))
        texts = [printable("".join(row)) for row in self._filter_rows() if row[2].strip()]
        return {
            "sections": chosen,
            "limit": self._text("limit"),
            "sort": self._text("sort"),
            "filters": texts,
            "by": by,
        }

    @property
    def format(self) -> str:
        return self._text("format") or "html"

    def context(self) -> dict[str, Any]:
        vhosts, today = visible_vhosts(self.user), timezone.localdate()
        names, customers = list(vhosts.values_list("name", flat=True)), self.data.getlist("customer")
        ticked = set(names if len(names) == 1 else self.data.getlist("vhost"))
        return {
            "vhosts": sorted(((name, name in ticked) for name in names), key=lambda pair: not pair[1]),
            "customers": [
                (each, str(each.pk) in customers) for each in Customer.objects.filter(pk__in=vhosts.values("customer"))
            ],
            "every_site": "every_site" in self.data,
            "first": self.data.get("from", str(today - timedelta(29))),
            "last": self.data.get("to", str(today)),
            "groups": sections.GROUPS,
            "sections": self.data.getlist("sections")
            if {"format", "sections", "by"} & self.data.keys()
            else sections.USUAL,
            "limit": self.data.get("limit", query.DEFAULT_LIMIT),
            "sort": self._text("sort"),
            "orders": MEASURES,
            "filters": [row for row in self._filter_rows() if row[2]] + [("", "=", "")] * SPARE_FILTERS,
            "by": [*self.data.getlist("by"), "", ""][:2],
            "formats": renderers.FORMATS,
            "format": self.format,
            "keep": "keep" in self.data,
            **filter_choices(),
        }

    def _text(self, name: str) -> str:
        return str(self.data.get(name, ""))

    def _filter_rows(self) -> list[tuple[str, ...]]:
        rows: list[tuple[str, ...]] = list(zip_longest(*map(self.data.getlist, _FILTER_FIELDS), fillvalue=""))
        return [*filter(None, map(filters.split, self.data.getlist("filter"))), *rows]

    def _vhost_names(self) -> list[str]:
        vhosts = visible_vhosts(self.user)
        if "every_site" not in self.data:
            customers = self.data.getlist("customer")
            if not all(pk.isdecimal() and len(pk) < 19 for pk in customers):
                raise Http404
            vhosts = vhosts.filter(customer__in=list(map(int, customers)))
        return [*self.data.getlist("vhost"), *vhosts.values_list("name", flat=True)]
