"""Which stored events are a reader's. Events keep their site as logged, so a change of owner needs no new load."""

import re
from collections import defaultdict
from dataclasses import dataclass
from datetime import date, datetime, time
from pathlib import PurePosixPath
from zoneinfo import ZoneInfo

import polars as pl
from django.db.models import Q
from polars import col

from customers import names
from ingest.batches import erased_rows, event_store
from ingest.files import detail
from ingest.formats.base import ERROR
from ingest.formats.errors.event_sites import FOLDER, NAMELESS, NOWHERE
from ingest.formats.times import FIRST
from ingest.ledger import manifest
from ingest.models import DocumentRoot, Log, Route
from ingest.models.errors import UncheckedErrorLog
from reports.errorlog.query import NO_SERVER, ErrorQuery

_ROTATED = re.compile(r"(?:[._-](?:\d{4}-?\d\d-?\d\d[\d_-]*|gz|bz2|xz|zst)|\.\d{1,4})+(?=$|\.(?:log|txt)\b)")
_TIMES = ("first_time", "last_time")
Since = dict[str, datetime]  # names or folders, each with the moment from which its events are the reader's


@dataclass(frozen=True)
class Origin:
    """An error log, as far as reading its events needs it."""

    id: int
    path: str
    server_name: str | None
    vhost: str
    outranks: bool
    sites: list[str]
    size: int
    first_time: datetime
    last_time: datetime

    @property
    def server(self) -> str:
        return self.server_name or NO_SERVER

    @property
    def file(self) -> str:
        """Without its folder, which may name others, and without what rotation added."""
        name = PurePosixPath(self.path.removeprefix(f"{self.server_name}:")).name
        return _ROTATED.sub("", name) or name


@dataclass
class Scope:
    origins: dict[int, Origin]  # the logs that may hold any
    condition: pl.Expr


def of(query: ErrorQuery) -> Scope:
    sites = query.sites
    logs = Log.objects.filter(kind=ERROR, forgotten=False, last_time__gte=query.start, first_time__lt=query.end)
    granted = {grant.vhost.pk: _start_of(grant.since, grant.vhost.zone) for grant in sites.grants}
    named, folders = _claims(granted)
    if not (sites.everything or sites.unplaced):
        wanted = [*named, *[FOLDER] * bool(folders)]
        logs = logs.filter(Q(vhost__in=list(named)) | Q(vhost_outranks=False, sites__overlap=wanted))
    rows = logs.values_list("pk", "path", "server__name", "vhost", "vhost_outranks", "sites", "size", *_TIMES)
    origins = {row[0]: Origin(*row) for row in rows}
    condition = pl.lit(True) if sites.everything else _claimed(list(origins.values()), named, folders)
    if sites.unplaced:
        condition |= ~_claimed(list(origins.values()), *_claims(None))
    condition &= col("site") != names.ERASED
    condition &= ~detail.is_repeat(manifest.log_states(origins))
    return Scope(origins, condition & event_store.current({o.id: o.size for o in origins.values()}))


def _start_of(day: date, zone: str) -> datetime:
    return datetime.combine(day, time.min, ZoneInfo(zone)).astimezone(FIRST.tzinfo) if day.year > 1970 else FIRST


def _claims(granted: dict[int, datetime] | None) -> tuple[Since, Since]:
    """The names and the folders of these vhosts, or of all."""
    whose = Q(vhost__isnull=False) & ~Q(vhost__name=names.UNASSIGNED) if granted is None else Q(vhost__in=granted)
    routes = Route.objects.filter(whose).values_list("name", "vhost", "since")
    roots = DocumentRoot.objects.filter(whose).values_list("path", "vhost", "since")
    starts = granted or {}
    return (
        {name: max(starts.get(vhost, FIRST), since or FIRST) for name, vhost, since in routes},
        {f"{FOLDER}{path}/": max(starts.get(vhost, FIRST), since or FIRST) for path, vhost, since in roots},
    )


def _claimed(origins: list[Origin], named: Since, folders: Since) -> pl.Expr:
    """By the file's path, else by the event's own site, else by the vhost that its load was given."""
    whole: dict[datetime, list[int]] = defaultdict(list)  # logs that need no look at each event
    given: dict[datetime, list[int]] = defaultdict(list)
    mixed, shared = [], _shared([origin for origin in origins if origin.vhost in named and not origin.outranks])
    unchecked = set(UncheckedErrorLog.objects.values_list("log", flat=True))
    for origin in origins:
        if origin.id in unchecked and not origin.outranks:
            continue
        falls_to = origin.vhost if origin.id not in shared else ""
        own = [origin.vhost] if origin.outranks else [site or falls_to for site in origin.sites]
        if len(starts := {named.get(name) for name in own}) == 1 and (since := starts.pop()):
            whole[since].append(origin.id)
        elif not origin.outranks:
            mixed.append(origin.id)
            if falls_to in named:
                given[named[falls_to]].append(origin.id)
    site, log = col("site"), col("log")
    cases = [(since, log.is_in(ids)) for since, ids in whole.items()]
    if mixed:
        cases += [(since, log.is_in(mixed) & site.is_in(keys)) for since, keys in _by_start(named).items()]
        cases += [(since, log.is_in(mixed) & _below(keys)) for since, keys in _by_start(folders).items()]
    if given:
        roots = [f"{FOLDER}{path}/" for path in DocumentRoot.objects.values_list("path", flat=True)]
        nameless = (site == NOWHERE) | (site.str.starts_with(FOLDER) & ~_below(roots))
        cases += [(since, log.is_in(ids) & nameless) for since, ids in given.items()]
    return pl.any_horizontal(
        False, *(case & (col("time") >= since) if since > FIRST else case for since, case in cases)
    )


def _below(folders: list[str]) -> pl.Expr:
    """FOLDER occurs only at the start of a site, so this compares beginnings."""
    return col("site").str.contains_any(folders) if folders else pl.lit(False)


def _by_start(claims: Since) -> dict[datetime, list[str]]:
    keys = defaultdict(list)
    for key, since in claims.items():
        keys[since].append(key)
    return keys


def _shared(origins: list[Origin]) -> set[int]:
    """The logs that name another customer's, a masked or an erased vhost. Their nameless events could be that one's."""
    wanted = {name for origin in origins if set(origin.sites) - NAMELESS for name in [origin.vhost, *origin.sites]}
    routes = Route.objects.filter(name__in=wanted).values_list("name", "vhost__holder", "vhost__masked")
    holders = {name: (holder, masked) for name, holder, masked in routes if holder or masked}
    holders |= dict.fromkeys(erased_rows.ends(wanted), (0, False))
    return {o.id for o in origins if any(holders.get(site) not in (None, holders.get(o.vhost)) for site in o.sites)}
