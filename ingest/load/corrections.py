"""Deciding what it means when a known log arrives under another server or vhost.

If the old name is no longer in use where the log came from, the new one corrects it, and the lines move. Otherwise
the log is the same one only if it is varied: two servers can write equal logs of health checks.
"""

import os
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import PurePosixPath

from customers import names as vhost_names
from ingest.batches.log_names import Names, Spellings
from ingest.files.content import Content
from ingest.files.log_paths import Found
from ingest.frames.text import printable
from ingest.ledger import log_records
from ingest.ledger.name_routes import Router
from ingest.load import log_file
from ingest.load.known_logs import Start
from ingest.load.log_file import Options, Unloadable
from ingest.models import Log, Logs, Source
from ingest.repeats import variety

MOST_NAMESAKES = 5  # that a file is compared with: thousands of parked sites can have logs that begin alike


@dataclass
class LoadedFiles:
    """All the files of one load."""

    files: list[Found] = field(default_factory=list)
    options: Options = field(default_factory=Options)
    varied: dict[int, bool] = field(default_factory=dict)  # by a hash of the lines, as equal files come in numbers

    @cached_property
    def by_path(self) -> dict[str, Found]:
        return {printable(found.path): found for found in self.files}

    @cached_property
    def servers(self) -> set[str]:
        return {printable(found.server or self.options.server.strip()) for found in self.files}

    @cached_property
    def vhosts(self) -> set[str]:
        return {vhost_names.normalise(found.vhost or self.options.vhost) for found in self.files}


@dataclass
class Arrival:
    """A file, with the names that its load gives it."""

    found: Found
    options: Options
    names: Names
    beginning: bytes
    listing: LoadedFiles
    spellings: Spellings = field(default_factory=Spellings)

    def fits(self, log: Log) -> bool:
        return self.names.fit(Names.of(log), self.spellings)

    def fits_site(self, log: Log) -> bool:
        return self.names.fit_site(Names.of(log), self.spellings)

    def is_varied(self, lines: int | None = None) -> bool:
        """Tell whether the file's beginning, or so many lines of it, can't be another server's by chance."""
        text = self.beginning
        if lines is not None:
            text = b"".join(text.splitlines(keepends=True)[:lines])
        if hash(text) not in self.listing.varied:
            layout = log_file.layout_of(self.found, self.beginning, self.options.format, self.options.zone)
            self.listing.varied[hash(text)] = variety.is_varied(text, layout)
        return self.listing.varied[hash(text)]

    def choose_namesakes(self, logs: Logs) -> list[Log]:
        """Pick, of the logs that begin like the file under names that don't fit, those that it may yet be."""
        namesakes = list(logs.defer("headers", "route_ids").order_by("-pk"))
        corrected = [log for log in namesakes if self._is_corrected_for_sure(log)]
        others = [log for log in namesakes if log not in corrected[:MOST_NAMESAKES]]
        if others and not self.is_varied():
            others = []
        return [*corrected[:MOST_NAMESAKES], *others[:MOST_NAMESAKES]]

    def corrects(self, log: Log, known_lines: int) -> bool:
        """Tell whether the load's names replace the log's. The file is known to be that log for so many lines."""
        old = Names.of(log)
        if self.names.correct(old, self.spellings) == self.names.add_to(old):
            return False
        if self._is_corrected_for_sure(log):
            return True
        if self.fits(log) or not self.is_varied(known_lines):
            return False
        if self._is_by_hand() and self.fits_site(log) and not self.found.server:
            return True
        return self._is_named_by_path(log) and self._has_left(log)

    def correct(self, log: Log, router: Router) -> str:
        """Move the log's lines, and say so."""
        old = Names.of(log)
        new = self.names.correct(old, self.spellings)
        # The source's older files may be gone from it, and were loaded under the same wrong name.
        earlier = self._find_misnamed_with(log)
        log_records.rename(log, new, router)
        log_records.note_place(log, printable(self.found.path), self.options.source_id)
        for other in earlier:
            server = new.server if other.server == old.server else other.server
            site = new if other.vhost == old.vhost else Names.of(other)
            log_records.rename(other, Names(server, site.vhost, site.vhost_outranks), router)

        changes = []
        if new.server != old.server and old.server:
            changes.append(f"the server {old.server}")
        if new.vhost != old.vhost and old.vhost:
            changes.append(old.vhost)
        return f"its lines are moved from {' and '.join(changes)}"

    def _is_by_hand(self) -> bool:
        return not (self.options.source_id or self.options.watched or self.found.shipped)

    def _is_corrected_for_sure(self, log: Log) -> bool:
        """Tell whether the old names are plainly out of use, so that even a log of health checks moves."""
        if self.options.move or self._has_source_dropped_name(log):
            return True
        if log.path == printable(self.found.path):
            # Two sources may read the same file, and would hand it back and forth.
            rival = Source.objects.filter(pk=log.source_id or 0, enabled=True).exclude(pk=self.options.source_id or 0)
            return not self._is_by_hand() and not log.shipped and not rival.exists()
        return self._is_named_by_path(log) and self._was_moved_from(log)

    def _has_source_dropped_name(self, log: Log) -> bool:
        if not self.options.source_id or log.source_id != self.options.source_id:
            return False
        new = self.names.correct(Names.of(log), self.spellings)
        keeps_server = new.server == log.server or str(log.server) not in self.listing.servers
        keeps_vhost = new.vhost == log.vhost or log.vhost not in self.listing.vhosts
        return keeps_server and keeps_vhost

    def _is_named_by_path(self, log: Log) -> bool:
        """Tell whether each name that doesn't fit the log comes from the file's path."""
        by_server = bool(self.found.server) or log.server in (None, self.names.server) or not self.names.server
        by_vhost = bool(self.found.vhost) or self.fits_site(log)
        return by_server and by_vhost and not self.found.shipped

    def _was_moved_from(self, log: Log) -> bool:
        """Tell whether a file of this name is gone from the log's place. For a server, its folder must be gone too."""
        old = PurePosixPath(log.path)
        if old.name != PurePosixPath(printable(self.found.path)).name or log.path in self.listing.by_path:
            return False
        if not old.is_absolute():
            return self.options.source_id is not None and log.source_id == self.options.source_id
        return not os.path.lexists(old.parent if self.fits_site(log) else old)

    def _has_left(self, log: Log) -> bool:
        """Tell whether the path that the log was loaded from no longer holds it."""
        old = self.listing.by_path.get(log.path)
        if old is None and not log.path.startswith("/"):
            return self.options.source_id is not None and log.source_id == self.options.source_id
        if old is None and not os.path.lexists(log.path):
            return True
        try:
            with log_file.opened(old or Found(log.path, named=False)) as file:
                start = Start.of(Content(file).beginning())
        except Unloadable:
            return False
        return start is None or start.head != log.head

    def _find_misnamed_with(self, log: Log) -> list[Log]:
        if not self._has_source_dropped_name(log):
            return []
        source = Source.objects.get(pk=self.options.source_id or 0)
        # What came from an earlier location may well have been that other server's.
        logs = Log.objects.filter(source=source, path__startswith=source.location.rstrip("/"), forgotten=False)
        new = self.names.correct(Names.of(log), self.spellings)
        if new.server != log.server:
            logs = logs.filter(server=log.server)
        if new.vhost != log.vhost:
            logs = logs.filter(vhost=log.vhost, pruned_until=None)
        return list(logs.exclude(pk=log.pk).select_related("server"))
