"""Keeping a server's files apart from its altered feeds: the same request may be in both, and nothing would tell."""

from collections import deque
from datetime import datetime
from typing import IO

from django.db.models import Max, Min, Q, QuerySet
from django.utils import timezone

from ingest import formats, opening
from ingest.formats import Layout
from ingest.models import Log
from ingest.naming import Names, Spellings
from ingest.opening import Unloadable
from ingest.reading import Content

SAMPLE_BYTES = 1 << 16


def servers_with_altered_logs() -> set[int]:
    return set(Log.objects.filter(altered=True, forgotten=False).values_list("server", flat=True).distinct())


def refuse_beside_feed(file: IO[bytes], log: Log, layout: Layout) -> None:
    """While its token holds, a feed may yet send the lines of any later time."""
    feeds = _rivals(log, Q(altered=True))
    span = feeds.aggregate(first=Min("first_time"), last=Max("last_time"))
    if not (span["first"] and (times := _times(file, layout)) and times[1] >= span["first"]):
        return
    if times[0] <= span["last"] or feeds.filter(feeds__token__isnull=False).exists():
        raise Unloadable(
            f"{log.server} has sent plain or filtered lines since {timezone.localtime(span['first']):%F %R}, which "
            "can't be matched with this file and would count twice. Stop collecting it, or else revoke that "
            "server's token and forget the logs that it sent"
        )


def refuse_beside_files(file: IO[bytes], log: Log, layout: Layout) -> None:
    if times := _times(file, layout):
        collected = Q(altered=False, feeds=None, first_time__lte=times[1], last_time__gt=times[0])
        if rival := _rivals(log, collected).first():
            raise Unloadable(f"it is from the same time as the collected file {rival.path}, and may count twice")


def _rivals(log: Log, which: Q) -> QuerySet[Log]:
    logs, spellings = Log.objects.filter(which, server=log.server_id, kind=log.kind, forgotten=False), Spellings()
    ours, fitting = Names.of(log), Q(pk__in=[])
    for vhost, outranks, own in logs.values_list("vhost", "vhost_outranks", "lines_have_vhosts").distinct():
        if ours.fit(Names(log.server, vhost, outranks, own), spellings):
            fitting |= Q(vhost=vhost, vhost_outranks=outranks, lines_have_vhosts=own)
    return logs.filter(fitting)


def _times(file: IO[bytes], layout: Layout) -> tuple[datetime, datetime] | None:
    """The earliest and latest among its first and last lines. The file is left where it was."""
    position, content = file.tell(), Content(file)
    first = content.beginning()[:SAMPLE_BYTES]
    last = b"".join(deque(content, maxlen=2))[-SAMPLE_BYTES:]
    file.seek(position)
    lines = formats.split_lines([first, last]).to_frame()
    times = layout.parse(lines.with_columns(file=0, written=opening.last_written(file).date()))["time"].drop_nulls()
    return (min(times), max(times)) if times.len() else None
