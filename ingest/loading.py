"""Loading the files at some paths. One file's trouble never stops the others."""

import hashlib
import os
import shutil
import stat
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from django.conf import settings

from customers import names as vhost_names
from ingest import finding, formats, ledger, matching
from ingest.batch import Piece
from ingest.finding import Found
from ingest.hints import Hints
from ingest.intake import Intake
from ingest.matching import Names
from ingest.models import SeenFile, Server
from ingest.reading import Content
from ingest.results import FileResult, LoadResult, State
from ingest.routing import Router
from ingest.text import printable

Progress = Callable[[int, int], None]  # how much is done, and of how much
SETTLED_NANOSECONDS = 2 * 10**9  # a file changed again within its clock's tick would keep its stamp


class Unloadable(Exception):
    """Nothing in this file can be loaded."""

    def __init__(self, message: str, state: State = State.FAILED) -> None:
        super().__init__(message)
        self.state = state


@dataclass(frozen=True)
class Options:
    server: str = ""
    vhost: str = ""  # of the lines that name none
    format: str = ""


def load(paths: Iterable[str], options: Options = Options(), progress: Progress | None = None) -> LoadResult:
    """Archive, parse and record what is new. The vhost-days that it falls on are stale afterwards."""
    files = [found for path in paths for found in finding.find(path)]
    keys = [hashlib.sha256(os.fsencode(repr((found, options)))).hexdigest() for found in files]
    seen = SeenFile.objects.in_bulk(keys)
    facts = [_stamp(found) for found in files]
    done, total = 0, sum(size for _, size in facts)
    router, hints, result = Router(), Hints(), LoadResult()
    visited: dict[str, tuple[str, FileResult]] = {}

    def advance(position: int) -> None:
        if progress:
            progress(min(done + position, total), total)

    with Intake(router, committed=hints.observe) as intake:
        for found, key, (stamp, size) in zip(files, keys, facts, strict=True):
            if stamp and (last := seen.get(key)) and last.stamp == stamp:
                outcome = FileResult(last.path, State(last.state), last.message, last.format, known=last.lines)
            else:
                outcome = _FileLoad(found, options, intake, router, advance).run()
                visited[key] = (stamp, outcome)
            result.files.append(outcome)
            done += size
            advance(0)
    _remember(visited)
    result.hints = hints.advice(router)
    return result


class _FileLoad:
    def __init__(
        self, found: Found, options: Options, intake: Intake, router: Router, advance: Callable[[int], None]
    ) -> None:
        self.found, self.options, self.intake, self.router, self.advance = (
            found,
            options,
            intake,
            router,
            advance,
        )
        self.result = FileResult(printable(found.path))

    def run(self) -> FileResult:
        try:
            with _opened(self.found) as file:
                self._load(file)
        except (Unloadable, matching.Replaced) as error:
            self.result.state, self.result.message = getattr(error, "state", State.FAILED), str(error)
        return self.result

    def _load(self, file: IO[bytes]) -> None:
        content = Content(file)
        head = matching.head_of(content.peek())
        if head is None and not content.damage:
            raise Unloadable("it is empty", State.SKIPPED)
        if head is not None:
            format = self._format(content.peek())
            names = self._names(format)
            self.intake.lock(head)
            found = matching.match(file, content, head, names, lambda: self.advance(file.tell()))
            self._append(file, found, head, format, names)
            content = found.rest
        if content.damage:
            raise Unloadable(
                f"it is damaged ({content.damage}). What could be read is loaded, and a whole copy will add the rest"
            )

    def _append(self, file: IO[bytes], found: matching.Match, head: str, format: formats.Format, names: Names) -> None:
        self.result.format, self.result.known = format.name, found.known
        log = found.log
        if log is None:
            log = ledger.new_log(head=head, format=format.name)
            names.give(log)
        elif names and (names != Names.of(log) or found.lines > log.named_lines):
            ledger.adopt(log, names, found.lines, self.router)
        piece = Piece(log, names, format, self.result, found.offset, found.lines + 1, found.outgrown)
        for block in found.rest:
            piece = self.intake.add(piece, block)
            self.advance(file.tell())

    def _format(self, block: bytes) -> formats.Format:
        if format := formats.detect(block):
            return formats.FORMATS.get(self.options.format, format)
        if not self.found.named:
            raise Unloadable("it is no access log", State.SKIPPED)
        first_line = printable(block.lstrip()[:100].partition(b"\n")[0].decode(errors="replace").rstrip())
        raise Unloadable(f"it is in no known format ({', '.join(formats.FORMATS)}). It begins: {first_line}")

    def _names(self, format: formats.Format) -> Names:
        server = printable(self.found.server or self.options.server)
        if len(server) > 100:
            raise Unloadable("its server's name is longer than 100 characters")
        vhost = vhost_names.normalise(self.found.vhost or ("" if format.names_vhosts else self.options.vhost))
        if self.found.vhost and not vhost_names.is_valid(vhost):
            raise Unloadable(f"{{vhost}} matched “{printable(self.found.vhost)}”, which is no host name")
        return Names(Server.objects.get_or_create(name=server)[0] if server else None, vhost, bool(self.found.vhost))


@contextmanager
def _opened(found: Found) -> Iterator[IO[bytes]]:
    """The file, open for reading more than once: a pipe is copied aside first."""
    if found.problem:
        raise Unloadable(found.problem)
    with ExitStack() as stack:
        try:
            if found.path == finding.STANDARD_INPUT:
                file: IO[bytes] = sys.stdin.buffer
            elif found.named or Path(found.path).is_file():
                file = stack.enter_context(Path(found.path).open("rb"))
            else:
                raise Unloadable("it is no regular file", State.SKIPPED)
        except PermissionError as error:
            raise Unloadable("you may not read it. On Debian, join the group adm to read logs") from error
        except OSError as error:
            raise Unloadable(str(error.strerror).lower()) from error
        if not file.seekable():
            spool = stack.enter_context(tempfile.TemporaryFile(dir=settings.DATA_FOLDER))
            shutil.copyfileobj(file, spool)
            file = spool
        yield file


def _stamp(found: Found) -> tuple[str, int]:
    """A text that changes whenever the file does (blank if that is unsure), and the file's size."""
    with suppress(OSError):
        facts = Path(found.path).stat()
        if stat.S_ISREG(facts.st_mode) and found.path != finding.STANDARD_INPUT:
            settled = time.time_ns() - facts.st_ctime_ns > SETTLED_NANOSECONDS
            stamp = (formats.VERSION, facts.st_ino, facts.st_size, facts.st_mtime_ns, facts.st_ctime_ns)
            return repr(stamp) if settled else "", facts.st_size
    return "", 0


def _remember(visited: dict[str, tuple[str, FileResult]]) -> None:
    rows = [
        SeenFile(key, r.path, "" if r.state == State.FAILED else stamp, r.state, r.message, r.format, r.read)
        for key, (stamp, r) in sorted(visited.items())
    ]
    fields = ["stamp", "state", "message", "format", "lines", "seen"]
    SeenFile.objects.bulk_create(rows, 1000, update_conflicts=True, unique_fields=["id"], update_fields=fields)
