"""Keep the state folder, which holds a lock and one SQLite file. Every write is durable when it returns."""

import fcntl
import os
import sqlite3
import threading
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

from .trouble import Trouble

VERSION = 1
# patterns, logs and files are the follower's. places says how far each destination has got.
# spooled and chunks are a relay's spool. written and appends are for destinations that are folders.
_SCHEMA = f"""
PRAGMA auto_vacuum = FULL;
PRAGMA page_size = 16384;
BEGIN;
CREATE TABLE patterns (pattern BLOB PRIMARY KEY);
CREATE TABLE logs (id TEXT PRIMARY KEY, record TEXT);
CREATE TABLE files (inode TEXT PRIMARY KEY, record TEXT);
CREATE TABLE places (stream TEXT, destination BLOB, record TEXT, PRIMARY KEY (stream, destination));
CREATE TABLE spooled (stream TEXT PRIMARY KEY, record TEXT);
CREATE TABLE chunks (stream TEXT, start INTEGER, stop INTEGER, data BLOB, PRIMARY KEY (stream, stop));
CREATE TABLE written (folder BLOB, stream TEXT, held INTEGER, PRIMARY KEY (folder, stream));
CREATE TABLE appends (folder BLOB PRIMARY KEY, record TEXT);
PRAGMA user_version = {VERSION};
COMMIT;
"""

Change = tuple[str, Sequence[Any]]  # an SQL statement and its parameters


class StateFile:
    """The SQLite file that all threads share. In a dry run it is not created, and writes go nowhere."""

    def __init__(self, folder: Path, dry: bool = False) -> None:
        self.dry = dry
        self._lock = threading.Lock()
        file = folder / "state.sqlite"
        if not dry:
            # SQLite would create the file readable by all, and a spool holds people's addresses.
            os.close(os.open(file, os.O_CREAT | os.O_RDWR, 0o600))
            sync_folder(folder)
        try:
            if dry and not file.exists():
                self._db = sqlite3.connect(":memory:", check_same_thread=False)
            else:
                self._db = sqlite3.connect(file, check_same_thread=False)
            version = self.read_rows("PRAGMA user_version")[0][0]
            if version == 0:
                self._db.executescript(_SCHEMA)
            elif version != VERSION:
                raise Trouble(f"{file} is of format {version}, and this shipper knows only {VERSION}: upgrade it")
            self._db.executescript(
                "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA journal_size_limit = 16777216;"
            )
        except sqlite3.Error as error:
            raise Trouble(f"{file}: {error}. Without this file, every log would be sent again") from None

    def read_rows(self, query: str, *values: Any) -> list[Any]:
        with self._lock:
            return self._db.execute(query, values).fetchall()

    def iterate_rows(self, query: str, *values: Any) -> Iterator[Any]:
        """Yield rows one by one. This takes no lock, so use it only at the start, before there are other threads."""
        return self._db.execute(query, values)

    def write(self, changes: Iterable[Change]) -> None:
        """Make all the changes in one transaction."""
        if self.dry:
            return
        with self._lock, self._db:
            for statement, values in changes:
                self._db.execute(statement, values)

    def close(self) -> None:
        with self._lock:
            self._db.close()


@contextmanager
def lock_state_folder(folder: Path, wait: float) -> Iterator[None]:
    """Keep other shippers out of the state folder. Raise Trouble if one is still there after `wait` seconds."""
    make_folder(folder, 0o700)
    with os.fdopen(os.open(folder / "lock", os.O_CREAT | os.O_RDWR, 0o600), "r+") as lock:
        if not _wait_for_lock(lock, wait):
            process = lock.read().strip() or "unknown"
            raise Trouble(
                f"another shipper (process {process}) still uses {folder} "
                f"after {wait:g} s: let it finish, or raise --lock-wait"
            )
        # The process id serves only for the message above.
        lock.truncate(0)
        print(os.getpid(), file=lock, flush=True)
        yield


def _wait_for_lock(lock: IO[str], wait: float) -> bool:
    """Try to lock a file for `wait` seconds, and return whether that worked."""
    deadline = time.monotonic() + wait
    while True:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            return True
        except BlockingIOError:
            if time.monotonic() >= deadline:
                return False
            time.sleep(0.05)


def make_folder(folder: Path, mode: int) -> None:
    """Create a folder and its parents, so that they outlast a power cut."""
    if not folder.is_dir():
        make_folder(folder.parent, 0o755)
        folder.mkdir(mode, exist_ok=True)
        sync_folder(folder.parent)


def sync_folder(folder: Path) -> None:
    """Force a folder's list of names to disk."""
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
