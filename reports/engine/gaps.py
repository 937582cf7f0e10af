"""The days for which logs of a report's vhosts are missing."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from datetime import date, timedelta
from itertools import groupby
from typing import NamedTuple
from zoneinfo import ZoneInfo

from django.utils.formats import date_format
from django.utils.translation import gettext as _

from customers.models import Vhost
from ingest.gaps import days
from ingest.models import Route
from ingest.models.servers import Gap as StoredGap
from reports.engine.query import Query

RUNS_NAMED = 5


class MissingDay(NamedTuple):
    """One day of a report that lacks logs."""

    server: str  # blank if its logs name none. A source's name is for staff alone.
    day: date
    note: str = ""  # with which staff accepted it
    vhost: str = ""  # in a report on several, the only one that lacks the log

    def as_dict(self) -> dict[str, str]:
        fields = {"server": self.server, "day": self.day.isoformat()}
        if self.note:
            fields["note"] = self.note
        if self.vhost:
            fields["vhost"] = self.vhost
        return fields


def find_gaps(query: Query) -> list[MissingDay]:
    """Return a report's gaps, by each vhost's own days."""
    notes: dict[tuple[str, str, date], set[str]] = defaultdict(set)
    for stored, day in _days_lacking(query):
        server = ""
        if stored.origin.server:
            server = stored.origin.server.name
        vhost = ""
        if stored.vhost and len(query.grants) > 1:
            vhost = stored.vhost.name
        notes[server, vhost, day].add(stored.note)
    # A day counts as accepted only if all that it lacks is: a blank note sorts first.
    return [MissingDay(server, day, min(notes[server, vhost, day]), vhost) for server, vhost, day in sorted(notes)]


def are_awaited(query: Query) -> bool:
    """Tell whether logs may yet arrive for a report's days, so that a schedule should wait."""
    return any(stored.awaited and not stored.note for stored, _day in _days_lacking(query))


def days_by_vhost(vhosts: Iterable[Vhost], first: date, last: date) -> dict[int, set[date]]:
    """Return the days from `first` to `last` for which each vhost lacks logs."""
    lacking: dict[int, set[date]] = defaultdict(set)
    for stored, concerned in _gaps_concerning(vhosts, first, last):
        zones = {vhost.zone for vhost in concerned}
        by_zone = {zone: days.days_of(stored, ZoneInfo(zone), first, last) for zone in zones}
        for vhost in concerned:
            lacking[vhost.pk].update(by_zone[vhost.zone])
    return lacking


def _days_lacking(query: Query) -> Iterator[tuple[StoredGap, date]]:
    """Yield each stored gap with each day that it costs this report, as far as the reader may see that day."""
    grants = {grant.vhost.pk: grant for grant in query.grants}
    for stored, concerned in _gaps_concerning([grant.vhost for grant in query.grants], query.first, query.last):
        views = {(vhost.zone, max(grants[vhost.pk].since, query.first)) for vhost in concerned}
        for zone, first in views:
            for day in days.days_of(stored, ZoneInfo(zone), first, query.last):
                yield stored, day


def _gaps_concerning(vhosts: Iterable[Vhost], first: date, last: date) -> Iterator[tuple[StoredGap, set[Vhost]]]:
    """Yield the gaps around these days, each with those of the vhosts whose lines it may hold."""
    by_id = {vhost.pk: vhost for vhost in vhosts}
    gaps = list(days.gaps_around(first, last, by_id).filter(out_of_service=False))
    if not gaps:
        return
    vhost_of = dict(Route.objects.filter(vhost__in=by_id).values_list("pk", "vhost"))
    for gap in gaps:
        if gap.vhost_id:
            yield gap, {by_id[gap.vhost_id]}
        else:
            yield gap, {by_id[vhost_of[route]] for route in gap.route_ids if route in vhost_of}


def describe_gaps(gaps: list[MissingDay]) -> list[str]:
    """Return a sentence for each server, vhost and note among a report's gaps."""
    sentences = []
    for (server, vhost, note), own in groupby(gaps, key=lambda gap: (gap.server, gap.vhost, gap.note)):
        words = {"server": server, "site": vhost, "days": describe_days([gap.day for gap in own])}
        sentences.append(f"{_sentence_for(server, vhost) % words} {note}".strip())
    return sentences


def _sentence_for(server: str, vhost: str) -> str:
    if server and vhost:
        return _(
            "Logs of %(site)s on the server %(server)s are missing for %(days)s, wholly or in part, "
            "so the figures are too low."
        )
    if server:
        return _(
            "Logs of the server %(server)s are missing for %(days)s, wholly or in part, so the figures are too low."
        )
    if vhost:
        return _("Logs of %(site)s are missing for %(days)s, wholly or in part, so the figures are too low.")
    return _("Logs are missing for %(days)s, wholly or in part, so the figures are too low.")


def runs_of_days(days: list[date]) -> list[tuple[date, date]]:
    """Return the first and last of each run of days that follow each other."""
    runs: list[tuple[date, date]] = []
    for day in days:
        if runs and day - runs[-1][1] == timedelta(1):
            runs[-1] = runs[-1][0], day
        else:
            runs.append((day, day))
    return runs


def describe_days(days: list[date]) -> str:
    """Name days. Those that follow each other are named by their first and last."""
    texts = []
    for first, last in runs_of_days(days):
        if first == last:
            texts.append(date_format(first))
        else:
            texts.append(f"{date_format(first)} – {date_format(last)}")
    named = ", ".join(texts[:RUNS_NAMED])
    if len(texts) > RUNS_NAMED:
        return named + _(" and later days")
    return named
