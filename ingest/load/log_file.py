"""Opening a file that was found, and the names that it is loaded under."""

import os
import shutil
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from typing import IO

from django.conf import settings

from customers import names as vhost_names
from ingest import formats
from ingest.batches.log_names import Names
from ingest.batches.results import State
from ingest.files import log_paths
from ingest.files.content import ReadFailed
from ingest.files.log_paths import Found
from ingest.frames.text import printable
from ingest.models import Server

NOT_IN_GIVEN_FORMAT = "it doesn't fit the format"
IN_NO_FORMAT = "it is no access or error log"
LONGEST_SERVER_NAME = 100


class Unloadable(Exception):
    """Nothing in this file can be loaded."""

    def __init__(self, message: str, state: State = State.FAILED) -> None:
        super().__init__(message)
        self.state = state


@dataclass(frozen=True)
class Options:
    """What an operator says of the files of one load. A wrong one raises ValueError."""

    server: str = ""
    vhost: str = ""  # of the lines that name none
    format: str = ""
    zone: str = ""  # of times without an offset
    again: bool = False  # load forgotten logs too
    move: bool = field(default=False, repr=False)  # logs that are known under other names take these
    watched: bool = field(default=False, repr=False)  # a worker keeps loading these paths
    source_id: int | None = field(default=None, repr=False)  # of the source that is being collected

    def __post_init__(self) -> None:
        if self.vhost and not vhost_names.is_valid(vhost_names.normalise(self.vhost)):
            raise ValueError(f"The vhost {self.vhost!r} is not a host name. Write it like shop.example.com.")
        if self.zone and self.zone not in vhost_names.zones():
            raise ValueError(f"There is no time zone {self.zone!r}. Write it like Europe/Berlin.")
        if self.format:
            formats.chosen(self.format)


def names_of(found: Found, options: Options) -> Names:
    """Return a file's server and vhost: those in its path, or else those of its load. A new server is created."""
    server_name = printable(found.server or options.server.strip())
    if len(server_name) > LONGEST_SERVER_NAME:
        raise Unloadable(f"its server's name is longer than {LONGEST_SERVER_NAME} characters")
    vhost = vhost_names.normalise(found.vhost or options.vhost)
    if found.vhost and not vhost_names.is_valid(vhost):
        raise Unloadable(f"{{vhost}} matched “{printable(found.vhost)}”, which is no host name")
    server = None
    if server_name:
        server, _ = Server.objects.get_or_create(name=server_name)
    return Names(server, vhost, vhost_outranks=bool(found.vhost))


def layout_of(found: Found, block: bytes, format: str, zone: str) -> formats.Layout:
    """Recognise a file by its first block. One that is no log fails if it was named, and else is skipped."""
    layout = formats.detect(block, format, formats.Zones(zone, settings.TIME_ZONE), found.path)
    if layout:
        if not layout.format.refusal:
            return layout
        raise Unloadable(layout.format.refusal, State.FAILED if found.named else State.SKIPPED)
    if not found.named:
        raise Unloadable(NOT_IN_GIVEN_FORMAT if format else IN_NO_FORMAT, State.SKIPPED)

    first_line = block.lstrip()[:100].partition(b"\n")[0]
    quoted = printable(first_line.decode(errors="replace").rstrip())
    if format:
        raise Unloadable(f"no line fits the format given. It begins: {quoted}")
    raise Unloadable(f"it is in no known format (give its own with --format). It begins: {quoted}")


def last_written(file: IO[bytes]) -> datetime:
    return datetime.fromtimestamp(os.fstat(file.fileno()).st_mtime, UTC)


@contextmanager
def opened(found: Found) -> Iterator[IO[bytes]]:
    """Open a file so that it can be read more than once. A pipe or a remote file is copied aside first."""
    if found.problem:
        raise Unloadable(found.problem)
    with ExitStack() as stack:
        try:
            file = _open(found, stack)
        except PermissionError as error:
            raise Unloadable("you may not read it. On Debian, join the group adm to read logs") from error
        except OSError as error:
            raise Unloadable(str(error.strerror or error).lower()) from error
        if not file.seekable():
            spool = stack.enter_context(tempfile.TemporaryFile(dir=settings.DATA_FOLDER))
            shutil.copyfileobj(file, spool)
            file = spool
        try:
            yield file
        except ReadFailed as error:
            cause = str(error.strerror).lower()
            raise Unloadable(f"it could not be read to its end ({cause}). The next load goes on with it") from error


def _open(found: Found, stack: ExitStack) -> IO[bytes]:
    if found.facts:
        file = stack.enter_context(tempfile.TemporaryFile(dir=settings.DATA_FOLDER))  # noqa: SIM115
        found.facts.fetch(file)
        file.flush()
        os.utime(file.fileno(), (found.facts.written, found.facts.written))
        return file
    if found.path == log_paths.STANDARD_INPUT:
        return sys.stdin.buffer
    # A pipe that merely lies in a folder might never be written to, and would block the load.
    if found.named or Path(found.path).is_file():
        return stack.enter_context(Path(found.path).open("rb"))
    raise Unloadable("it is no regular file", State.SKIPPED)
