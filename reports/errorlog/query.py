"""Which events are asked for, and reading that from what a person typed."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import NamedTuple
from zoneinfo import ZoneInfo

from django.conf import settings
from django.utils.translation import gettext as _

from customers import names
from customers.access import Grant, Reader, UnknownVhost, grants_of, guard
from ingest.formats.errors.line_starts import LEVELS
from ingest.formats.times import FIRST, LAST
from ingest.frames.text import printable
from reports.engine.query import names_in
from reports.wording.exceptions import BadQuery, ForStaff

UNKNOWN_LEVEL, NO_SERVER = "unknown", "-"
MOST_WORDS, LONGEST_SEARCH = 8, 300
_MOMENT = re.compile(r"(\d{4})-(\d\d)-(\d\d)(?:[T ](\d\d)(?::(\d\d))?)?", re.ASCII)
_WORD = re.compile(r'"([^"]+)"|(\S+)')


class EventPosition(NamedTuple):
    """An event's place in the order of time."""

    time: datetime
    log: int
    line: int

    def __str__(self) -> str:
        return f"{(self.time - FIRST) // timedelta(microseconds=1)}-{self.log}-{self.line}"


@dataclass(frozen=True)
class Sites:
    """What the guard let a reader have."""

    grants: list[Grant]
    unplaced: bool = False  # also the events of no vhost
    everything: bool = False

    @classmethod
    def of(cls, reader: Reader, vhosts: list[str], *, unplaced: bool = False) -> "Sites":
        """Without a choice, all that the reader may see. For staff, `default` has the unplaced events too."""
        staff = reader.is_active and reader.sees_all_reports
        if unplaced and not staff:
            raise UnknownVhost(names.UNASSIGNED)
        if not (vhosts or unplaced):
            return cls([], everything=True) if staff else cls([grant for grant in grants_of(reader) if grant.raw])
        catch_alls = [name for name in vhosts if staff and name in (names.DEFAULT, names.UNASSIGNED)]
        grants = guard(reader, [name for name in vhosts if name not in catch_alls])
        grants += [grant for name in catch_alls for grant in grants_of(reader, name) if grant.vhost.name == name]
        if closed := [grant.vhost.name for grant in grants if not grant.raw]:
            raise ForStaff(closed[0])
        return cls(grants, unplaced or bool(catch_alls))

    @property
    def zone(self) -> ZoneInfo:
        return ZoneInfo(self.grants[0].vhost.zone if self.grants else settings.TIME_ZONE)


@dataclass(frozen=True)
class ErrorQuery:
    sites: Sites
    start: datetime = FIRST
    end: datetime = LAST  # not included
    words: tuple[str, ...] = ()  # all of which occur, in any case
    levels: tuple[str, ...] = ()
    servers: tuple[str, ...] = ()
    files: tuple[str, ...] = ()
    group: int | None = None


def parse(
    sites: Sites,
    first: str = "",
    last: str = "",
    *,
    search: str = "",
    levels: Iterable[str] = (),
    servers: Iterable[str] = (),
    files: Iterable[str] = (),
    group: str = "",
) -> ErrorQuery:
    start = _moment(first, sites.zone)[0] if first else FIRST
    end = _moment(last, sites.zone)[1] if last else LAST
    if end <= start:
        raise BadQuery(_("The range ends before it begins. Swap the two times."))
    words = tuple(printable(phrase or word) for phrase, word in _WORD.findall(search))
    if len(words) > MOST_WORDS or len(search) > LONGEST_SEARCH:
        limits = {"words": MOST_WORDS, "length": LONGEST_SEARCH}
        raise BadQuery(_("Search for at most %(words)s words and %(length)s characters.") % limits)
    levels = tuple(names_in(levels))
    if wrong := [name for name in levels if name not in (*LEVELS, UNKNOWN_LEVEL)]:
        message = _("There is no level “%(name)s”. Choose from: %(choices)s.")
        raise BadQuery(message % {"name": wrong[0], "choices": ", ".join([*LEVELS, UNKNOWN_LEVEL])})
    if group and not re.fullmatch("[0-7][0-9a-f]{15}", group):
        raise BadQuery(_("There is no group “%(name)s”.") % {"name": group})
    servers, files = tuple(filter(None, servers)), tuple(filter(None, files))
    return ErrorQuery(sites, start, end, words, levels, servers, files, int(group, 16) if group else None)


def parse_place(text: str) -> EventPosition | None:
    if not text:
        return None
    if not (found := re.fullmatch(r"([0-9]{1,17})-([0-9]{1,9})-([0-9]{1,9})", text)):
        raise BadQuery(_("“%(text)s” is no place in a list of errors.") % {"text": text})
    return EventPosition(FIRST + timedelta(microseconds=int(found[1])), int(found[2]), int(found[3]))


def _moment(text: str, zone: ZoneInfo) -> tuple[datetime, datetime]:
    """When a day, an hour or a minute begins, and when it is over. An hour that comes twice is taken whole."""
    try:
        parts = [int(part) for part in _MOMENT.fullmatch(text.strip()).groups() if part]  # type: ignore[union-attr]
        start = datetime(*parts, tzinfo=zone)  # type: ignore[arg-type,misc]
        last = start + timedelta(minutes={3: 1440, 4: 60, 5: 1}[len(parts)], seconds=-1)
        return start.astimezone(UTC), last.replace(fold=1).astimezone(UTC) + timedelta(seconds=1)
    except (AttributeError, ValueError, OverflowError):
        message = _("“%(text)s” is not a time. Write it like 2026-03-01, 2026-03-01T14 or 2026-03-01T14:30.")
        raise BadQuery(message % {"text": text}) from None
