"""Loading the shipments that wait.

A feed's bytes are matched with the known logs by content, as a file's are. So it does no harm if its file is collected
too, or if a worker dies between committing the lines and deleting their shipments.
"""

import logging
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from datetime import datetime
from itertools import chain, groupby
from typing import IO

from django.conf import settings
from django.db import InterfaceError, OperationalError, transaction
from django.db.models import Exists, F, OuterRef, Q, QuerySet
from polars.exceptions import PanicException

from ingest import formats, locks
from ingest.batches.log_names import Names, Spellings
from ingest.batches.results import FileResult, LoadResult
from ingest.files import archive
from ingest.files.content import Content, zstd
from ingest.files.log_paths import Found
from ingest.formats import Layout
from ingest.ledger import erased_quotes, log_renames
from ingest.ledger.name_routes import Router
from ingest.load import feed_conflicts, known_logs, log_file
from ingest.load.known_logs import Match, Start
from ingest.load.log_file import Options, Unloadable
from ingest.load.one_file import FileLoad
from ingest.load.pipeline import Pipeline
from ingest.models import Feed, Log, Segment, Shipment, data_store
from ingest.models.feeds import PLAIN

logger = logging.getLogger(__name__)
FEED_BYTES, ROUND_BYTES = 64 << 20, 512 << 20  # so that no feed's backlog keeps the others waiting
BEGINNING_BYTES = 16 << 10


def take(*, wait: bool = False) -> LoadResult:
    """Load all that had arrived when this began. The vhost-days that it falls on are stale afterwards."""
    result = LoadResult()
    with locks.held(locks.Job.LOAD_FEEDS, wait=wait) as ours:
        newest = Shipment.objects.order_by("-pk").values_list("pk", flat=True).first() or 0
        due = Feed.objects.filter(Exists(Shipment.objects.filter(feed=OuterRef("pk"), pk__lte=newest)))
        while ours and (feeds := due.filter(received__gt=F("tried")).select_related("server").in_bulk()):
            result.files += _each_apart(feeds)
    return result


def waiting_since() -> datetime | None:
    """When the oldest lines arrived that a worker has yet to look at."""
    due = Shipment.objects.filter(feed__received__gt=F("feed__tried"), feed__problem="", offset__gte=F("feed__tried"))
    return due.order_by("pk").values_list("arrived", flat=True).first()


def held() -> QuerySet[Feed]:
    """Those that matter: a folder's README or pid file is held too, and is no news."""
    matters = Q(log__isnull=False) | Q(altered=PLAIN) | Q(path__iregex=r"(access|log)[^/]*$")
    return Feed.objects.filter(matters).exclude(problem="").select_related("server").defer("beginning")


def _each_apart(feeds: dict[int, Feed]) -> list[FileResult]:
    """Should Daybook itself fail on a feed, that one is held, and the others load."""
    try:
        return _round(feeds)
    except (OSError, OperationalError, InterfaceError):
        raise
    except (Exception, PanicException) as error:
        if len(feeds) > 1:
            return [result for pk in feeds for result in _each_apart(Feed.objects.in_bulk([pk]))]
        logger.exception("Loading a feed failed")
        problem = f"Daybook failed on it with {type(error).__name__}, and the worker's log says more"
        Feed.objects.filter(pk__in=feeds).update(tried=F("received"), problem=problem)
        return []


def _round(feeds: dict[int, Feed]) -> list[FileResult]:
    waiting = Shipment.objects.filter(feed__in=feeds).defer("packed").order_by("feed", "offset")
    queues = sorted((list(own) for _, own in groupby(waiting, lambda each: each.feed_id)), key=lambda own: own[0].pk)
    loads, room, router = [], ROUND_BYTES, Router()
    with Pipeline(router, committed=lambda batch: None) as pipeline:
        for queue in queues:
            feed, shipments = feeds[queue[0].feed_id], _first_of(queue)
            found = Found(
                str(feed),
                vhost=feed.vhost if feed.vhost_outranks else "",
                labels=feed.labels,
                altered=feed.altered,
                shipped=True,
            )
            loads.append(load := _FeedLoad(found, Options(), pipeline, router, feed=feed, shipments=shipments))
            load.run()
            if (room := room - sum(shipment.size for shipment in shipments)) < 0:
                break
    _record(loads)
    return [load.result for load in loads if load.log]


def _first_of(queue: list[Shipment]) -> list[Shipment]:
    for count, shipment in enumerate(queue):
        if count and (shipment.after_gap or shipment.offset - queue[0].offset >= FEED_BYTES):
            return queue[:count]
    return queue


def _record(loads: list["_FeedLoad"]) -> None:
    """Each by itself, as the intake writes to these rows too, and neither may hold one while it waits for another."""
    for load in loads:
        feed, changes = Feed.objects.filter(pk=load.feed.pk), {"beginning": load.feed.beginning, "problem": ""}
        with transaction.atomic():
            if load.log:
                feed.update(**changes, log=load.log, log_size=load.log_size, insisted=False)
                feed.filter(log__lead=b"").update(beginning=b"")  # the log holds erased lines
                Shipment.objects.filter(pk__in=[shipment.pk for shipment in load.shipments]).delete()
            else:
                feed.update(tried=load.feed.received, problem=load.result.message)
                erased_quotes.clean_feed(load.feed, start=load.feed.tried)


@dataclass(kw_only=True)
class _FeedLoad(FileLoad):
    feed: Feed
    shipments: list[Shipment]
    base: int = 0  # where in the log the bytes begin that are read
    log: Log | None = None  # once they are loaded
    log_size: int = 0  # where in the log they end
    is_copy = False

    def load(self) -> None:
        feed = self.feed
        try:
            self.options = Options(feed.server.name, feed.vhost, feed.format, feed.zone, again=feed.insisted)
        except ValueError as error:
            raise Unloadable(str(error)) from None
        earlier: Iterable[bytes] = []
        if (log := Log.objects.filter(pk=feed.log_id or 0).first()) and not self.shipments[0].after_gap:
            start, names = Start(log.head, bytes(log.lead)), log_file.names_of(self.found, self.options)
            self.pipeline.lock(start, names)
            log.refresh_from_db()
            segments = log.segments.filter(start__lt=feed.log_size).order_by("start")
            if log.forgotten and not feed.insisted:
                raise Unloadable("its log was forgotten")
            if not log.forgotten:
                self._follow_corrected_vhost(log, names)
            if not log.forgotten and self._goes_on(log, segments.last(), start, names):
                return
            if not segments.filter(key="").exists():
                earlier = self._loaded_part(list(segments))
        with self._file(earlier) as file:
            self.base, self.feed.beginning = 0, b""
            self.load_whole(file)  # headers alone wait for their first line

    def _follow_corrected_vhost(self, log: Log, names: Names) -> None:
        """If staff or the sender have given the feed another vhost, the lines that it has sent move there too."""
        corrected = names.correct(Names.of(log), Spellings())
        if log.shipped and corrected.vhost != log.vhost:
            with suppress(log_renames.CannotMove):  # its next rotation takes the new name
                log_renames.rename(log, replace(corrected, server=log.server), self.router)

    def _goes_on(self, log: Log, last: Segment | None, start: Start, names: Names) -> bool:
        """The usual case, which reads nothing again but the rest of a segment that was collected meanwhile."""
        within = [last] if last and last.start + last.size > self.feed.log_size else []
        if not all(segment.key for segment in within):
            return False
        self.base = within[0].start if within else self.feed.log_size
        with self._file(self._loaded_part(within)) as file:
            content = Content(file, midway=self.base > 0)
            block = content.beginning()
            if match := known_logs.follow(content, log, self.base):
                self.append(file, match, start, self._beginning(log, block), names)
        return match is not None

    def _beginning(self, log: Log, block: bytes) -> bytes:
        """Once its first lines have settled what it is, no later line may make it something else."""
        first = bytes(self.feed.beginning) or erased_quotes.beginning_of(log)
        layout = len(first) > BEGINNING_BYTES // 2 and formats.detect(first, self.feed.format)
        return first if layout and layout.format.kind == log.kind else first + block

    def _loaded_part(self, segments: list[Segment]) -> Iterator[bytes]:
        for segment in segments:
            yield zstd.compress(archive.read(data_store(), segment.key)[: self.feed.log_size - segment.start], 1)

    @contextmanager
    def _file(self, earlier: Iterable[bytes]) -> Iterator[IO[bytes]]:
        waiting = Shipment.objects.filter(pk__in=[shipment.pk for shipment in self.shipments]).order_by("offset")
        with tempfile.TemporaryFile(dir=settings.DATA_FOLDER) as file:
            file.writelines(chain(earlier, waiting.values_list("packed", flat=True)))
            file.flush()
            yield file

    def append(self, file: IO[bytes], match: Match, start: Start, beginning: bytes, names: Names) -> Log:
        self.log = super().append(file, match, start, beginning, names)
        self.log_size = self.base + match.rest.size
        self.feed.beginning = beginning[: beginning.rfind(b"\n", 0, BEGINNING_BYTES) + 1]
        return self.log

    def admit(self, file: IO[bytes], match: Match, log: Log, layout: Layout) -> None:
        if match.log is None and not self.feed.insisted:
            feed_conflicts.refuse_new_feed(file, log, layout, self.result.path)
