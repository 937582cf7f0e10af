"""The days on which a server that served a report's vhosts has not delivered all its logs."""

from collections import defaultdict
from datetime import date, datetime, time, timedelta
from itertools import groupby
from typing import NamedTuple
from zoneinfo import ZoneInfo

from django.conf import settings
from django.utils.formats import date_format
from django.utils.translation import gettext as _

from ingest import checking
from ingest.models import Route, ServerDay
from reports.query import Query

RUNS_NAMED = 5


class Gap(NamedTuple):
    server: str
    day: date
    note: str = ""  # with which staff accepted it

    def as_dict(self) -> dict[str, str]:
        return {"server": self.server, "day": self.day.isoformat(), **({"note": self.note} if self.note else {})}


def of(query: Query) -> list[Gap]:
    """By each vhost's own days."""
    around = max(query.first, date(1970, 1, 3)) - timedelta(2), min(query.last, date(9999, 1, 1)) + timedelta(2)
    days = list(ServerDay.gaps().filter(day__range=around).exclude(route_ids=[]).select_related("server"))
    grants, routes = {grant.vhost.pk: grant for grant in query.grants}, defaultdict(set)
    for route, vhost in Route.objects.filter(vhost__in=grants).values_list("pk", "vhost") if days else []:
        routes[grants[vhost].vhost.zone, max(grants[vhost].since, query.first)].add(route)
    notes: dict[tuple[str, date], set[str]] = defaultdict(set)
    for (zone, first), own in routes.items():
        for gap in days:
            if gap.lacks_from and gap.lacks_until and not own.isdisjoint(gap.route_ids):
                ends = gap.lacks_from, gap.lacks_until - timedelta(seconds=1)
                for day in {end.astimezone(ZoneInfo(zone)).date() for end in ends}:
                    if first <= day <= query.last:
                        notes[gap.server.name, day].add(gap.note)
    for zone in {grant.vhost.zone for grant in query.grants} - {settings.TIME_ZONE}:
        day = datetime.now(ZoneInfo(zone)).date() - timedelta(1)
        vhosts = [
            g.vhost for g in query.grants if g.vhost.zone == zone and max(g.since, query.first) <= day <= query.last
        ]
        end = datetime.combine(day + timedelta(1), time.min, ZoneInfo(zone))
        for server in checking.behind(end, vhosts) if vhosts else []:
            notes.setdefault((server, day), {""})
    return sorted(Gap(server, day, min(texts)) for (server, day), texts in notes.items())


def in_words(gaps: list[Gap]) -> list[str]:
    text = _("Logs of the server %(server)s are missing for %(days)s, wholly or in part, so the figures are too low.")
    return [
        f"{text % {'server': server, 'days': describe_days([gap.day for gap in own])}} {note}".strip()
        for (server, note), own in groupby(gaps, key=lambda gap: (gap.server, gap.note))
    ]


def describe_days(days: list[date]) -> str:
    """Those that follow each other are named by their first and last."""
    runs = [
        [day for _n, day in run] for _key, run in groupby(enumerate(days), lambda pair: pair[1].toordinal() - pair[0])
    ]
    texts = [" – ".join(map(date_format, sorted({run[0], run[-1]}))) for run in runs]
    return ", ".join(texts[:RUNS_NAMED]) + (_(" and later days") if texts[RUNS_NAMED:] else "")
