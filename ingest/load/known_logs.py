"""Which known log a file is: the one that it is the beginning of, or that is the beginning of it."""

import hashlib
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import IO

from django.db import connection
from django.db.models import BooleanField, Q
from django.db.models.expressions import RawSQL

from ingest.batches.log_names import Names, Spellings
from ingest.files import archive
from ingest.files.content import Content
from ingest.models import Log, Logs, Segment, data_store

LEAD_BYTES, OPENING_BYTES = 1500, 1 << 16
_NO_HEADER = rb'(?!#|"?time_micros)'
_FIRST_LINE = re.compile(rb"^[ \t\r]*" + _NO_HEADER + rb"(\S[^\r\n]*)", re.MULTILINE)


class Replaced(Exception):
    """The file was truncated and written anew under our eyes."""


@dataclass(frozen=True)
class Start:
    """How a file begins."""

    head: str  # the SHA-256 of its first line that is no header
    lead: bytes  # its first bytes
    opening: int = 0  # a hash of many more of them, which lasts as long as this process

    @classmethod
    def of(cls, block: bytes) -> "Start | None":
        line = _FIRST_LINE.search(block)
        return (
            cls(hashlib.sha256(line[1]).hexdigest(), block[:LEAD_BYTES], hash(block[:OPENING_BYTES])) if line else None
        )

    def agrees(self, other: "Start") -> bool:
        return self.head == other.head and (self.lead.startswith(other.lead) or other.lead.startswith(self.lead))


@dataclass
class Match:
    """How far a file is known. `rest` yields what is new, which belongs at `offset` of the log."""

    rest: Content
    log: Log | None = None
    offset: int = 0
    lines: int = 0  # blank ones too
    known: int = 0
    outgrown: Segment | None = None  # an unterminated line that `rest` begins by completing


def matches(
    file: IO[bytes],
    content: Content,
    start: Start,
    names: Names,
    advance: Callable[[], None] = lambda: None,
    choose_others: Callable[[Logs], list[Log]] = lambda logs: [],
) -> Iterator[Match]:
    """Yield the logs that the file is, the likeliest first; and last, the file as a new log.

    Logs whose names don't fit come after the others, and only those that `choose_others` picks.
    """
    with connection.cursor() as cursor:  # most files are new, and the ORM takes several times as long to say so
        cursor.execute("SELECT 1 FROM ingest_log WHERE head = %s LIMIT 1", [start.head])
        if not cursor.fetchone():
            yield Match(content)
            return
    leads_agree = "substring(lead FOR %s) = substring(%s::bytea FOR length(lead))"
    logs = Log.objects.filter(RawSQL(leads_agree, [len(start.lead), start.lead], BooleanField()), head=start.head)
    for log in _list_candidates(logs.filter(replaced=False).select_related("server"), names, choose_others):
        if found := follow(content, log, 0, advance):
            yield found
        content = Content(file)
        if not ((again := Start.of(content.beginning())) and again.agrees(start)):
            raise Replaced("it was replaced while being read; load it again")
    yield Match(content)


def _list_candidates(logs: Logs, names: Names, choose_others: Callable[[Logs], list[Log]]) -> Iterator[Log]:
    of_this_server = logs
    if names.server:
        of_this_server = logs.filter(Q(server=names.server) | Q(server=None))
    spellings = Spellings()
    fitting = [log for log in of_this_server if names.fit(Names.of(log), spellings)]
    yield from sorted(fitting, key=lambda o: (o.forgotten, bool(names) and Names.of(o) != names, -o.size, o.pk))
    if names:
        yield from choose_others(logs.filter(forgotten=False).exclude(pk__in=[log.pk for log in fitting]))


def follow(content: Content, log: Log, start: int, advance: Callable[[], None] = lambda: None) -> Match | None:
    """Whether the content is the log's, from the segment that begins at `start` on."""
    before = log.segments.filter(start__lt=start).order_by("start").last() if start else None
    if start and not (before and before.start + before.size == start):
        return None
    found = Match(content, log, start, before.first_line + before.lines - 1 if before else 0)
    for segment in log.segments.filter(start__gte=start).order_by("start"):
        advance()
        data = content.take(segment.size)
        if len(data) < segment.size:  # an earlier copy, if anything
            if data and segment.key and not archive.read(data_store(), segment.key).startswith(data):
                return None
            found.lines += data.count(b"\n") + (data[-1:] not in b"\n")
            found.known += sum(1 for _ in _FIRST_LINE.finditer(data))
            break
        if hashlib.sha256(data).hexdigest() != segment.sha256:
            return None
        if segment.unterminated and content.peek():
            content.put_back(data)
            found.outgrown = segment
            break
        found.offset += segment.size
        found.lines += segment.lines
        found.known += segment.hits + segment.rejected
    return found
