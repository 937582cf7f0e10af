"""Deciding what it means when a known log arrives under another server or vhost.

If the old name is no longer in use where the log came from, the new one corrects it, and the lines move. Otherwise
the log is the same one only if it is varied: two servers can write equal logs of health checks.
"""

import os
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import PurePosixPath

from ingest.batches.log_names import Names, Spellings
from ingest.files.content import Content
from ingest.files.log_paths import Found, RemoteFacts
from ingest.frames.text import printable
from ingest.ledger import log_records, log_renames
from ingest.ledger.name_routes import Router
from ingest.load import log_file
from ingest.load.known_logs import Start
from ingest.load.log_file import Options, Unloadable
from ingest.models import Log, Logs, Source
from ingest.repeats import variety

MOST_NAMESAKES = 5  # that a file is compared with: thousands of parked sites can have logs that begin alike


class ArchivedFacts(RemoteFacts):
    """Of a log that is put together from the archive's files."""


@dataclass
class LoadedFiles:
    """All the files of one load."""

    files: list[Found] = field(default_factory=list)
    options: Options = field(default_factory=Options)
    varied: dict[int, bool] = field(default_factory=dict)  # by a hash of the lines, as equal files come in numbers
    spellings: Spellings = field(default_factory=Spellings)

    @cached_property
    def is_replay(self) -> bool:
        """Tell whether the files come from the archive. Their paths are history, and correct no names."""
        return any(isinstance(found.facts, ArchivedFacts) for found in self.files)

    @cached_property
    def by_path(self) -> dict[str, Found]:
        return {printable(found.path): found for found in self.files}

    @cached_property
    def servers(self) -> set[str]:
        return {printable(found.server or self.options.server.strip()) for found in self.files}


@dataclass
class Arrival:
    """A file, with the names that its load gives it."""

    found: Found
    options: Options
    names: Names
    beginning: bytes
    listing: LoadedFiles

    @property
    def path(self) -> str:
        return printable(self.found.path)

    @property
    def spellings(self) -> Spellings:
        return self.listing.spellings

    def fits(self, log: Log) -> bool:
        return self.names.fit(Names.from_log(log), self.spellings)

    def fits_site(self, log: Log) -> bool:
        return self.names.fit_site(Names.from_log(log), self.spellings)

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
        if self.listing.is_replay:
            return []
        namesakes = list(logs.defer("headers", "route_ids").order_by("-pk"))
        namesakes.sort(key=lambda log: log.path != self.path)
        chosen = [log for log in namesakes if self._is_corrected_for_sure(log)][:MOST_NAMESAKES]
        others = [log for log in namesakes if log not in chosen]
        if others and self.is_varied():
            chosen += others[:MOST_NAMESAKES]
        return chosen

    def is_copied_to(self, log: Log, known_lines: int) -> bool:
        """Tell whether a log of another site is this very file's, and doesn't just look like it."""
        if self.fits_site(log):
            return False
        if log.path == self.path:
            return True
        return log.path not in self.listing.by_path and self.is_varied(known_lines)

    def corrects(self, log: Log, known_lines: int) -> bool:
        """Tell whether the load's names replace the log's. The file is known to be that log for so many lines."""
        old = Names.from_log(log)
        if self.listing.is_replay or self.names.correct(old, self.spellings) == self.names.add_to(old):
            return False
        if self._is_corrected_for_sure(log):
            return True
        if self.fits(log) or not self.is_varied(known_lines):
            return False
        if self.options.move:
            # Two files of one load would hand the log back and forth.
            return log.path not in self.listing.by_path
        if self._is_by_hand() and self.fits_site(log) and not self.found.server:
            return True
        return self._is_named_by_path(log) and self._has_left(log)

    def correct(self, log: Log, router: Router) -> str:
        """Move the log's lines and say so, or raise CannotMove."""
        old = Names.from_log(log)
        new = self.names.correct(old, self.spellings)
        log_renames.rename(log, new, router)
        log_records.note_place(log, self.path, self.options.source_id)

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
        if log.path == self.path:
            return self.options.move or self._is_standing_order_for(log)
        if self._has_source_dropped_server(log):
            return True
        return self._is_named_by_path(log) and self._was_moved_from(log)

    def _is_standing_order_for(self, log: Log) -> bool:
        """Tell whether this load is the one that keeps reading the log's path. Two would hand it back and forth."""
        if self._is_by_hand() or log.shipped:
            return False
        if log.source_id in (None, self.options.source_id):
            return True
        return not Source.objects.filter(pk=log.source_id or 0, enabled=True).exists()

    def _has_source_dropped_server(self, log: Log) -> bool:
        """Tell whether the log came from this source, under a server that none of its files has any more."""
        if not self._is_from_this_source(log) or not self.fits_site(log) or self.fits(log):
            return False
        return str(log.server) not in self.listing.servers

    def _is_from_this_source(self, log: Log) -> bool:
        return self.options.source_id is not None and log.source_id == self.options.source_id

    def _is_named_by_path(self, log: Log) -> bool:
        """Tell whether each name that doesn't fit the log comes from the file's path."""
        by_server = bool(self.found.server) or log.server in (None, self.names.server) or not self.names.server
        by_vhost = bool(self.found.vhost) or self.fits_site(log)
        return by_server and by_vhost and not self.found.shipped

    def _was_moved_from(self, log: Log) -> bool:
        """Tell whether a file of this name is gone from the log's place. For a server, its folder must be gone too."""
        old = PurePosixPath(log.path)
        if old.name != PurePosixPath(self.path).name or log.path in self.listing.by_path:
            return False
        if not old.is_absolute():
            return self._is_from_this_source(log)
        if self.fits_site(log):
            return not os.path.lexists(old.parent)
        return not os.path.lexists(old)

    def _has_left(self, log: Log) -> bool:
        """Tell whether the path that the log was loaded from no longer holds it."""
        old = self.listing.by_path.get(log.path)
        if old is None and not log.path.startswith("/"):
            return self._is_from_this_source(log)
        if old is None and not os.path.lexists(log.path):
            return True
        try:
            with log_file.opened(old or Found(log.path, named=False)) as file:
                start = Start.from_block(Content(file).beginning())
        except Unloadable:
            return False
        return start is None or start.head != log.head
