"""What a dashboard URL selects (vhosts and a period), and the URLs that select something else."""

from dataclasses import dataclass
from datetime import date, timedelta
from typing import Any

from django.db.models import Max, Min, Sum
from django.http import QueryDict
from django.utils import timezone
from django.utils.http import urlencode
from django.utils.translation import gettext as _

from customers.access import Grant, guard, visible_vhosts
from customers.models import User
from ingest.models import DailySummary
from reports import query
from reports.dashboard.periods import PRESETS, Range
from reports.query import BadQuery, Query


@dataclass
class Selection:
    grants: list[Grant]
    parameters: QueryDict
    today: date
    data: Range | None  # the first and last days that have any

    @classmethod
    def of(cls, user: User, parameters: QueryDict) -> "Selection":
        grants = guard(user, parameters.getlist("vhost") or _liveliest(user))
        days = DailySummary.objects.filter(query.granted_days(grants)).aggregate(first=Min("day"), last=Max("day"))
        today = max((grant.vhost.today() for grant in grants), default=timezone.localdate())
        return cls(grants, parameters, today, days["first"] and (days["first"], days["last"]))

    @property
    def names(self) -> list[str]:
        return [grant.vhost.name for grant in self.grants]

    @property
    def preset(self) -> str | None:
        """Without a choice, the last 30 days. Old logs would show nothing there, so they show whole."""
        if "from" in self.parameters or "to" in self.parameters:
            return None
        is_old = self.data and self.data[1] <= self.today - timedelta(30)
        return self.parameters.get("period") or ("all" if is_old else "30d")

    def query(self) -> Query:
        if self.preset is None:
            return query.parse(self.grants, self.parameters.get("from", ""), self.parameters.get("to", ""))
        if self.preset not in PRESETS:
            raise BadQuery(_("There is no period “%(name)s”. Pick one from the list.") % {"name": self.preset})
        return Query(self.grants, *PRESETS[self.preset].days(self.today, self.data or (self.today, self.today)))

    def state(self, **changes: Any) -> list[tuple[str, str]]:
        """The URL's parameters, with some changed, or dropped by None."""
        state = dict(self.parameters.lists()) | {"vhost": self.names} | changes
        return [
            (name, str(value))
            for name, values in state.items()
            for value in (values if isinstance(values, list) else [values])
            if value is not None
        ]

    def link(self, **changes: Any) -> str:
        return "?" + urlencode(self.state(**changes))

    def link_to_days(self, days: Range) -> str:
        return self.link(period=None, page=None, **{"from": days[0], "to": days[1]})

    def link_to_preset(self, name: str) -> str:
        return self.link(period=name, page=None, **{"from": None, "to": None})


def _liveliest(user: User) -> list[str]:
    """The vhost to open on: the busiest of the last week that has any data."""
    vhosts = visible_vhosts(user)
    days = DailySummary.objects.filter(vhost__in=vhosts)
    if latest := days.aggregate(day=Max("day"))["day"]:
        week = days.filter(day__gt=latest - timedelta(7)).values_list("vhost__name", flat=True)
        return list(week.annotate(total=Sum("requests")).order_by("-total", "vhost__name")[:1])
    return list(vhosts.values_list("name", flat=True)[:1])
