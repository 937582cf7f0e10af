"""A vhost's own lines, as its servers wrote them."""

import io
from collections.abc import Iterator
from datetime import date
from typing import IO, Any

from django.utils.translation import gettext as _

from ingest.models import Log, Route
from ingest.summaries import raw_lines
from reports.engine.query import Query
from reports.wording.exceptions import BadQuery, ForStaff


class Stream(io.RawIOBase):
    def __init__(self, blocks: Iterator[bytes]) -> None:
        self._blocks, self._rest = blocks, memoryview(b"")

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        self._rest = self._rest or memoryview(next(self._blocks, b""))
        size = min(len(buffer), len(self._rest))
        buffer[:size], self._rest = self._rest[:size], self._rest[size:]
        return size


def last_day_gone(query: Query) -> date:
    routes = Route.objects.filter(vhost__in=[grant.vhost for grant in query.grants]).values("pk")
    return raw_lines.last_pruned_day(Log.objects.filter(route_ids__overlap=routes))


def opened(query: Query) -> IO[bytes]:
    if closed := [grant.vhost.name for grant in query.grants if not grant.raw]:
        raise ForStaff(closed[0])
    if query.filters:
        raise BadQuery(_("The log’s own lines can't be filtered. Take “Every request, as CSV” for that."))
    if query.first <= (gone := last_day_gone(query)) > date.min:
        raise BadQuery(_("Logs are no longer kept for %(day)s and before. Begin after that day.") % {"day": gone})
    return io.BufferedReader(Stream(raw_lines.lines_of(query.vhost_days())))
