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
    """Raise Unloadable if the file has lines from a time that its server's altered feeds cover, or may yet cover."""
    feeds = _find_rivals(log, _ALTERED)
    sent = feeds.aggregate(first=Min("first_time"), last=Max("last_time"))
    if sent["first"] is None:
        return
    times = _sample_times(file, layout)
    if times is None:
        return
    first, last = times
    if last < sent["first"]:
        return
    # While its token holds, a feed may yet send the lines of any later time.
    if first <= sent["last"] or feeds.filter(feeds__token__isnull=False).exists():
        raise Unloadable(
            f"{log.server} has sent plain or filtered lines since {timezone.localtime(sent['first']):%F %R}, which "
            "can't be matched with this file and would count twice. Stop collecting it, or else revoke that "
            "server's token and forget the logs that it sent"
        )


def refuse_new_feed(file: IO[bytes], log: Log, layout: Layout, path: str) -> None:
    """Raise Unloadable if a feed begins in a time that a log covers which may have its lines, altered otherwise."""
    which = ~Q(altered=log.altered)
    if log.altered != PLAIN:
        # A shipper's other files have other lines. Those of a collected file or another agent might be any.
        which &= Q(path=path) | Q(shipped=False) | Q(altered=PLAIN)
    rivals = _find_rivals(log, which)
    if not rivals.exists():
        return
    times = _sample_times(file, layout)
    if times is None:
        return
    first, last = times
    rival = rivals.filter(Q(first_time__lte=last, last_time__gt=first) | Q(first_time=first)).first()
    if rival:
        raise Unloadable(f"it may have the same lines as log {rival.pk} ({rival.path}), and can't be matched with it")


def _find_rivals(log: Log, which: Q) -> QuerySet[Log]:
    """Find such logs of the same server and kind whose vhost may be this log's."""
    logs = Log.objects.filter(which, server=log.server_id, kind=log.kind, forgotten=False)
    spellings = Spellings()
    fitting = Q(pk__in=[])
    for vhost, outranks, own in logs.values_list("vhost", "vhost_outranks", "lines_have_vhosts").distinct():
        if Names.from_log(log).fit(Names(log.server, vhost, outranks, own), spellings):
            fitting |= Q(vhost=vhost, vhost_outranks=outranks, lines_have_vhosts=own)
    return logs.filter(fitting)


def _sample_times(file: IO[bytes], layout: Layout) -> tuple[datetime, datetime] | None:
    """Return the earliest and the latest time among a file's first and last lines. The file is left where it was."""
    position = file.tell()
    content = Content(file)
    first = content.beginning()[:SAMPLE_BYTES]
    last = b"".join(deque(content, maxlen=2))[-SAMPLE_BYTES:]
    file.seek(position)

    blocks = [first + b"\n", last]
    written = log_file.last_written(file).date()
    if layout.format.kind == ERROR:
        times = event_rows.parse(layout, b"", blocks, 1, written).events["time"]
    else:
        lines = formats.split_lines(blocks).to_frame().with_columns(file=0, written=written)
        times = layout.parse(lines)["time"].drop_nulls()
    if times.is_empty():
        return None
    return min(times), max(times)
