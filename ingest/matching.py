"""Which known log a file is: the one that it is the beginning of, or that is the beginning of it."""

import hashlib
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import IO

from ingest import archive
from ingest.models import Log, Segment, Server, data_store
from ingest.reading import Content

_FIRST_LINE = re.compile(rb"\S[^\r\n]*")
_BLANK_LINE = re.compile(rb"\n[ \t\r]*(?=\n)")


class Replaced(Exception):
    """The file was truncated and written anew under our eyes."""


@dataclass(frozen=True)
class Names:
    """What a load says of a file. One that says nothing matches a log of any server and vhost."""

    server: Server | None = None
    vhost: str = ""
    vhost_outranks: bool = False

    def __bool__(self) -> bool:
        return bool(self.server or self.vhost)

    @classmethod
    def of(cls, log: Log) -> "Names":
        return cls(log.server, log.vhost, log.vhost_outranks)

    def fit(self, log: Log) -> bool:
        servers, vhosts = {self.server, log.server} - {None}, {self.vhost, log.vhost} - {""}
        return len(servers) < 2 and len(vhosts) < 2

    def give(self, log: Log) -> bool:
        """Name the log where it has no name yet, and say whether that changed it."""
        before = Names.of(log)
        log.server = log.server or self.server
        log.vhost = log.vhost or self.vhost
        log.vhost_outranks |= self.vhost_outranks
        return Names.of(log) != before


@dataclass
class Match:
    """How far a file is known. `rest` yields what is new, which belongs at `offset` of the log."""

    rest: Content
    log: Log | None = None
    offset: int = 0
    lines: int = 0  # blank ones too
    known: int = 0
    outgrown: Segment | None = None  # an unterminated line that `rest` begins by completing


def head_of(block: bytes) -> str | None:
    line = _FIRST_LINE.search(block)
    return line and hashlib.sha256(line[0]).hexdigest()


def match(file: IO[bytes], content: Content, head: str, names: Names, advance: Callable[[], None]) -> Match:
    """Compare a file with the logs that start alike: those of its own names first, then the longest."""
    logs = [log for log in Log.objects.filter(head=head).select_related("server") if names.fit(log)]
    for log in sorted(logs, key=lambda log: (bool(names) and Names.of(log) != names, -log.size, log.pk)):
        if found := _follow(content, log, advance):
            return found
        content = Content(file)
        if head_of(content.peek()) != head:
            raise Replaced("it was replaced while being read; load it again")
    return Match(content)


def _follow(content: Content, log: Log, advance: Callable[[], None]) -> Match | None:
    found = Match(content, log)
    for segment in log.segments.order_by("start"):
        advance()
        data = content.take(segment.size)
        if len(data) < segment.size:  # an earlier copy, if anything
            if data and not archive.read(data_store(), segment.key).startswith(data):
                return None
            ended = b"\n" + data + (b"" if data.endswith(b"\n") or not data else b"\n")
            lines = ended.count(b"\n") - 1
            found.lines += lines
            found.known += lines - len(_BLANK_LINE.findall(ended))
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
