"""Remembering how the load of each file ended, so that an untouched file need not be opened again."""

import hashlib
import os
import stat
import time
from dataclasses import dataclass, replace
from pathlib import Path

from ingest import formats
from ingest.batches.results import FileResult, State
from ingest.files import log_paths
from ingest.files.log_paths import Found, RemoteFacts
from ingest.load.log_file import Options
from ingest.models import SeenFile

SETTLED_NANOSECONDS = 2 * 10**9  # a file changed again within its clock's tick would keep its stamp


@dataclass
class StampedFile:
    found: Found
    key: str  # a hash of its path and of the load's options
    stamp: str  # it changes whenever the file does, and is blank if that is unsure
    size: int


class SeenFiles:
    """The files of one load, with what earlier loads have noted of them."""

    def __init__(self, files: list[Found], options: Options) -> None:
        self._reads_all = options.again or options.move
        self.entries = [_describe(found, options) for found in files]
        self._rows = SeenFile.objects.in_bulk([entry.key for entry in self.entries])
        self._unsaved: dict[str, tuple[StampedFile, FileResult, str, bool]] = {}

    def refresh(self, entry: StampedFile) -> None:
        self._rows |= SeenFile.objects.in_bulk([entry.key])

    def recall(self, entry: StampedFile) -> FileResult | None:
        """Return the last load's result if the file is as it was then, with all its lines as known."""
        row = self._rows.get(entry.key)
        if self._reads_all or row is None or not entry.stamp or row.stamp != entry.stamp:
            return None
        return FileResult(row.path, State(row.state), row.message, row.format, known=row.lines)

    def note(self, entry: StampedFile, result: FileResult, head: str, *, look_again: bool) -> None:
        """Note a file's result. Its counts are read when it is saved, as they grow until its lines are committed."""
        self._unsaved[entry.key] = (entry, result, head, look_again)

    def save(self) -> None:
        # In the order of their keys, so that two workers can't deadlock.
        rows = [_make_row(*self._unsaved[key]) for key in sorted(self._unsaved)]
        fields = ["head", "stamp", "state", "message", "format", "lines", "seen"]
        SeenFile.objects.bulk_create(rows, 1000, update_conflicts=True, unique_fields=["id"], update_fields=fields)
        self._unsaved = {}


def _make_row(entry: StampedFile, result: FileResult, head: str, look_again: bool) -> SeenFile:
    stamp = entry.stamp
    if look_again or (result.state == State.FAILED and not result.read):
        stamp = ""
    return SeenFile(
        id=entry.key,
        path=result.path,
        head=head,
        stamp=stamp,
        state=result.state,
        message=result.message,
        format=result.format,
        lines=result.read,
    )


def _describe(found: Found, options: Options) -> StampedFile:
    key = hashlib.sha256(os.fsencode(repr((found, replace(options, again=False))))).hexdigest()
    if found.facts:
        return StampedFile(found, key, _stamp_remote(found.facts), found.facts.size)
    try:
        facts = Path(found.path).stat()
    except OSError:
        return StampedFile(found, key, "", 0)
    if not stat.S_ISREG(facts.st_mode) or found.path == log_paths.STANDARD_INPUT:
        return StampedFile(found, key, "", 0)
    return StampedFile(found, key, _stamp_local(facts), facts.st_size)


def _stamp_remote(facts: RemoteFacts) -> str:
    if time.time() - facts.written <= SETTLED_NANOSECONDS / 1e9:
        return ""
    return repr((formats.VERSION, facts.stamp))


def _stamp_local(facts: os.stat_result) -> str:
    if time.time_ns() - facts.st_ctime_ns <= SETTLED_NANOSECONDS:
        return ""
    # With the formats' version in it, a file that was in no known format is tried again after an upgrade.
    return repr((formats.VERSION, facts.st_ino, facts.st_size, facts.st_mtime_ns, facts.st_ctime_ns))
