"""Loading one file: finding the log that it is, and appending what is new."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from typing import IO

from ingest import formats
from ingest.batches.batch import Piece
from ingest.batches.log_names import Names
from ingest.batches.results import FileResult, State
from ingest.files.content import Content, ReadFailed
from ingest.files.log_paths import Found, may_hold_errors
from ingest.frames.text import printable
from ingest.gaps import verdicts
from ingest.ledger import erased_quotes, log_labels, log_records, second_sites
from ingest.ledger.name_routes import Router
from ingest.load import feed_conflicts, known_logs, log_file
from ingest.load.corrections import Arrival, LoadedFiles
from ingest.load.known_logs import Match, Start
from ingest.load.log_file import Options, Unloadable
from ingest.load.pipeline import Intake
from ingest.models import Log


@dataclass
class FileLoad:
    found: Found
    options: Options
    intake: Intake
    router: Router
    advance: Callable[[int], None] = lambda position: None
    beside_feeds: Collection[int] = ()  # the servers that have sent altered lines
    listing: LoadedFiles = field(default_factory=LoadedFiles)
    head: str = ""
    copy_of: Log | None = None  # the same lines, loaded for another site
    look_again: bool = False  # even if it doesn't change
    is_copy = True  # where it ends, some copy of the log ended

    def run(self) -> FileResult:
        self.result = FileResult(printable(self.found.path))
        try:
            self.load()
        except (Unloadable, known_logs.Replaced) as error:
            self.look_again |= isinstance(error.__cause__, ReadFailed)
            self.result.state = getattr(error, "state", State.FAILED)
            self.result.message = erased_quotes.allowed_message(str(error), self.found.vhost or self.options.vhost)
        return self.result

    def load(self) -> None:
        with log_file.opened(self.found) as file:
            if self.load_whole(file):
                return
            if not may_hold_errors(self.found.path):  # an empty error log says nothing of the traffic
                names, opened = log_file.names_of(self.found, self.options), log_file.last_written(file)
                self.look_again = verdicts.note_empty(names.server, opened, self.options.source_id, names.vhost)
            raise Unloadable(
                "it has only headers" if Content(file).beginning().strip() else "it is empty", State.SKIPPED
            )

    def load_whole(self, file: IO[bytes]) -> bool:
        """Says whether the file has any line but headers."""
        content = Content(file)
        block = content.beginning()
        if start := Start.of(block):
            self.head, names = start.head, log_file.names_of(self.found, self.options)
            arrival = Arrival(self.found, self.options, names, block, self.listing)
            self.intake.lock(start, names, arrival.is_varied)
            match = self._find_log(file, content, start, arrival)
            self.append(file, match, start, block, names)
            self._note_second_site(match)
            content = match.rest
        if content.damage:
            raise Unloadable(
                f"it is damaged ({content.damage}). What could be read is loaded, and a whole copy will add the rest"
            )
        return start is not None

    def _find_log(self, file: IO[bytes], content: Content, start: Start, arrival: Arrival) -> Match:
        """Find the log that the file is, and correct that log's names if the load does."""

        def advance() -> None:
            self.advance(file.tell())

        for match in known_logs.matches(file, content, start, arrival.names, advance, arrival.choose_namesakes):
            log = match.log
            if log is None:
                break
            if self._lifts_tombstone(log, arrival.names):
                continue
            if arrival.corrects(log, match.lines):
                self.result.message = arrival.correct(log, self.router)
                self.look_again = True  # or the next load would say so again
                break
            if arrival.fits(log):
                break
            if arrival.is_varied(match.lines):
                if arrival.fits_site(log):
                    self.result.message = f"it is the log that {log.server} has, and counts once, for that server"
                    break
                self.copy_of = self.copy_of or log
        return match

    def _note_second_site(self, match: Match) -> None:
        if match.log is None or not match.log.vhost:
            return
        if self.options.move:
            self.intake.drain()
            if moved_from := second_sites.move_here(match.log, self.router):
                self.result.message, self.look_again = f"its lines are moved from {moved_from}", True
        elif match.log.copy_of and second_sites.is_open(match.log):
            self.result.message = second_sites.describe_for_load(match.log)

    def _lifts_tombstone(self, log: Log, names: Names) -> bool:
        """A forgotten log stays out, unless this load says something new of it."""
        if not log.forgotten:
            return False
        insists = self.options.again or self.options.move
        if not (insists or self._reads_otherwise(log) or names.add_to(Names.of(log)) != Names.of(log)):
            raise Unloadable("it was forgotten. To load it again, add --again", State.SKIPPED)
        log_records.replace(log)
        return True

    def _reads_otherwise(self, log: Log) -> bool:
        return self.options.format not in ("", log.given_format) or self.options.zone not in ("", log.given_zone)

    def append(self, file: IO[bytes], match: Match, start: Start, block: bytes, names: Names) -> None:
        """`block` is the log's beginning."""
        log, is_new = match.log, match.log is None
        format = self.options.format or (log.given_format if log else "")
        layout = log_file.layout_of(self.found, block, format, self.options.zone or (log.given_zone if log else ""))
        self.result.format, self.result.kind, self.result.known = str(layout), layout.format.kind, match.known
        if log is None:
            log = log_records.new_log(head=start.head, lead=start.lead, kind=layout.format.kind, format=str(layout))
            log.labels, log.altered, log.shipped = self.found.labels, self.found.altered, self.found.shipped
            log.source_id, log.copy_of = self.options.source_id, self.copy_of
            names.give(log)
        elif names and (names.add_to(Names.of(log)) != Names.of(log) or match.lines > log.named_lines):
            log_records.adopt(log, names, match.lines, self.router)
        if not is_new and self.options.source_id and log.source_id is None:
            log_records.note_place(log, log.path, self.options.source_id)
        if self.found.labels and self.found.labels != log.labels:
            log_labels.relabel(log, self.found.labels)
        grows = bool(match.rest.peek())
        self.admit(file, match, log, layout)
        if not is_new:
            self.intake.grows(log)
        if match.known and self._reads_otherwise(log):
            self.result.message = "its known lines stay as they were first read. To read them anew, forget it first"
        written = log_file.last_written(file).date()
        piece = Piece(log, names, layout, format, self.result, written, match.offset, match.lines + 1, match.outgrown)
        piece.headers = piece.headers_after = erased_quotes.headers_of(log)
        if self.is_copy and not is_new and (grows or match.offset < log.size) and match.lines not in log.ends:
            log_records.note_copy(log, match.lines)
        for block in match.rest:
            piece = self.intake.add(piece, block)
            self.advance(file.tell())
        if (grows or match.offset == log.size) and (damaged := bool(match.rest.damage)) != log.damaged:
            self.intake.drain()
            log_records.note_damage(log, damaged)
        match.log = log

    def admit(self, file: IO[bytes], match: Match, log: Log, layout: formats.Layout) -> None:
        """The last word before anything is added to the log."""
        if log.server_id in self.beside_feeds and not self.found.shipped and match.rest.peek():
            feed_conflicts.refuse_beside_feed(file, log, layout)
