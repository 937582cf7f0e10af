"""Keeping a server's files apart from its altered feeds: the same request may be in both, and nothing would tell."""

from collections import deque
from datetime import datetime
from typing import IO

from django.db.models import Max, Min, Q, QuerySet
from django.utils import timezone

from ingest import formats
from ingest.batches.log_names import Names, Spellings
from ingest.files.content import Content
from ingest.formats import Layout
from ingest.formats.base import ERROR
from ingest.formats.errors import event_rows
from ingest.load import log_file
from ingest.load.log_file import Unloadable
from ingest.models import Log
from ingest.models.feeds import PLAIN

SAMPLE_BYTES = 1 << 16
_ALTERED = ~Q(altered="")


def servers_with_altered_logs() -> set[int]:
    return set(Log.objects.filter(_ALTERED, forgotten=False).values_list("server", flat=True).distinct())


def refuse_beside_feed(file: IO[bytes], log: Log, layout: Layout) -> None:
    """While its token holds, a feed may yet send the lines of any later time."""
    feeds = _rivals(log, _ALTERED)
    span = feeds.aggregate(first=Min("first_time"), last=Max("last_time"))
    if not (span["first"] and (times := _times(file, layout)) and times[1] >= span["first"]):
        return
    if times[0] <= span["last"] or feeds.filter(feeds__token__isnull=False).exists():
        raise Unloadable(
            f"{log.server} has sent plain or filtered lines since {timezone.localtime(span['first']):%F %R}, which "
            "can't be matched with this file and would count twice. Stop collecting it, or else revoke that "
            "server's token and forget the logs that it sent"
        )


def refuse_new_feed(file: IO[bytes], log: Log, layout: Layout, path: str) -> None:
    """A shipper's other files have other lines. Those of a collected file or another agent might be any."""
    same_lines = Q(path=path) | Q(shipped=False) | Q(altered=PLAIN) if log.altered != PLAIN else Q()
    rivals = _rivals(log, same_lines & ~Q(altered=log.altered))
    if rivals.exists() and (times := _times(file, layout)):
        overlapping = Q(first_time__lte=times[1], last_time__gt=times[0]) | Q(first_time=times[0])
        if rival := rivals.filter(overlapping).first():
            raise Unloadable(
                f"it may have the same lines as log {rival.pk} ({rival.path}), and can't be matched with it"
            )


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
    blocks, written = [first + b"\n", last], log_file.last_written(file).date()
    if layout.format.kind == ERROR:
        times = event_rows.parse(layout, b"", blocks, 1, written).events["time"]
    else:
        lines = formats.split_lines(blocks).to_frame().with_columns(file=0, written=written)
        times = layout.parse(lines)["time"].drop_nulls()
    return (min(times), max(times)) if times.len() else None
