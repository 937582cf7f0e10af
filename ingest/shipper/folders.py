"""A local folder as a receiver: a file per origin, each line once.

Appends are noted before they are made. After a crash, one that is there in full counts, and a torn one is cut off.
"""

import errno
import json
import os
import socket
import zlib
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote

from .content import digest
from .state import Change, State, make_folder, sync_folder
from .trouble import ReceiverObjects, cause
from .wire import Part, unheld

_ONE_FILE = (errno.EACCES, errno.EPERM, errno.EEXIST, errno.EISDIR, errno.ELOOP)


class _Append(NamedTuple):
    file: str
    inode: int
    start: int
    size: int
    checksum: int
    stream: str
    held: int  # once it is made


class Folder:
    """It has one file open at a time."""

    def __init__(self, path: str, state: State) -> None:
        self.path, self.state, self.key = Path(path), state, os.fsencode(path)
        self.host = socket.gethostname()

    def take(self, parts: list[Part]) -> list[int]:
        make_folder(self.path, 0o750)
        self._recover()
        offsets, appends, held = [], [], dict[str, int]()
        data: dict[Path, list[bytes]] = {}
        sizes: dict[Path, int] = {}
        for part in parts:
            stream = f"{part.server}/{part.log}"
            if stream not in held:
                rows = self.state.rows("SELECT held FROM written WHERE folder = ? AND stream = ?", self.key, stream)
                held[stream] = rows[0][0] if rows else 0
            if new := unheld(part, held[stream]):
                file = self.path / safe_name(part.server or self.host) / safe_name(part.path or part.log)
                facts, size = self._create(file), len(new.data)
                start = sizes.get(file, facts.st_size)
                appends.append(_Append(str(file), facts.st_ino, start, size, zlib.crc32(new.data), stream, new.end))
                data.setdefault(file, []).append(new.data)
                sizes[file], held[stream] = start + size, new.end
            offsets.append(held[stream])
        if appends:
            self.state.write([("REPLACE INTO appends VALUES (?, ?)", (self.key, json.dumps(appends)))])
            for file, pieces in data.items():
                with file.open("ab") as output:
                    output.writelines(pieces)
                    output.flush()
                    os.fsync(output.fileno())
            for folder in {file.parent for file in data}:
                sync_folder(folder)
            self._settle(appends)
        return offsets

    def _create(self, file: Path) -> os.stat_result:
        try:
            make_folder(file.parent, 0o750)
            with os.fdopen(os.open(file, os.O_CREAT | os.O_RDWR | os.O_NOFOLLOW, 0o640), "rb") as output:
                return os.fstat(output.fileno())
        except OSError as error:
            if error.errno in _ONE_FILE and os.access(self.path, os.W_OK):
                raise ReceiverObjects(cause(error)) from None
            raise

    def _recover(self) -> None:
        for (record,) in self.state.rows("SELECT record FROM appends WHERE folder = ?", self.key):
            self._settle([append for row in json.loads(record) if _was_made(append := _Append(*row))])

    def _settle(self, made: list[_Append]) -> None:
        changes: list[Change] = [("DELETE FROM appends WHERE folder = ?", (self.key,))]
        changes += [("REPLACE INTO written VALUES (?, ?, ?)", (self.key, each.stream, each.held)) for each in made]
        self.state.write(changes)


def _was_made(append: _Append) -> bool:
    """Cuts off what there is of one that was not."""
    if not (file := _now_at(Path(append.file), append.inode)):
        return False
    with file.open("r+b") as output:
        output.seek(append.start)
        data = output.read(append.size)
        made = len(data) == append.size and zlib.crc32(data) == append.checksum
        # Whole lines that differ are another writer's. A power cut can leave NULs in place of ours.
        if data and not made and (len(data) < append.size or b"\0" in data):
            output.truncate(append.start)
        os.fsync(output.fileno())
    sync_folder(file.parent)
    return made


def _now_at(file: Path, inode: int) -> Path | None:
    """It may have been rotated since."""
    with suppress(FileNotFoundError):
        if file.stat().st_ino == inode:
            return file
    with suppress(FileNotFoundError):
        return next((other for other in file.parent.iterdir() if other.lstat().st_ino == inode), None)
    return None


def safe_name(text: str) -> str:
    """One harmless file name, different for different texts: `var+log+access.log` of `/var/log/access.log`."""
    name = quote(text.removeprefix("/") or "/", safe="/").replace("/", "+")
    if name[0] in ".-":
        name = f"%{ord(name[0]):02X}{name[1:]}"
    return name if len(name) <= 200 else f"{digest(name.encode())}={name[-180:]}"
