"""The state folder: a lock, and one SQLite file in which every write is durable when it returns."""

import fcntl
import os
import sqlite3
import threading
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from .trouble import Trouble

VERSION = 1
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

Change = tuple[str, Sequence[Any]]


class State:
    """In a dry run it creates nothing, and writes go nowhere."""

    def __init__(self, folder: Path, dry: bool = False) -> None:
        self.dry, self._lock, file = dry, threading.Lock(), folder / "state.sqlite"
        if not dry:
            os.close(os.open(file, os.O_CREAT | os.O_RDWR, 0o600))
            sync_folder(folder)
        try:
            self._db = sqlite3.connect(":memory:" if dry and not file.exists() else file, check_same_thread=False)
            if (version := self.rows("PRAGMA user_version")[0][0]) == 0:
                self._db.executescript(_SCHEMA)
            elif version != VERSION:
                raise Trouble(f"{file} is of format {version}, and this shipper knows only {VERSION}: upgrade it")
            self._db.executescript(
                "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA journal_size_limit = 16777216;"
            )
        except sqlite3.Error as error:
            raise Trouble(f"{file}: {error}. Without this file, every log would be sent again") from None

    def rows(self, query: str, *values: Any) -> list[Any]:
        with self._lock:
            return self._db.execute(query, values).fetchall()

    def each(self, query: str, *values: Any) -> Iterator[Any]:
        """For loading, before there are other threads."""
        return self._db.execute(query, values)

    def write(self, changes: Iterable[Change]) -> None:
        """All or none."""
        if not self.dry:
            with self._lock, self._db:
                for statement, values in changes:
                    self._db.execute(statement, values)

    def close(self) -> None:
        with self._lock:
            self._db.close()


@contextmanager
def locked(folder: Path, wait: float) -> Iterator[None]:
    make_folder(folder, 0o700)
    with os.fdopen(os.open(folder / "lock", os.O_CREAT | os.O_RDWR, 0o600), "r+") as lock:
        deadline = time.monotonic() + wait
        while True:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                break
            except BlockingIOError:
                if time.monotonic() >= deadline:
                    raise Trouble(
                        f"another shipper (process {lock.read().strip() or 'unknown'}) still uses {folder} "
                        f"after {wait:g} s: let it finish, or raise --lock-wait"
                    ) from None
                time.sleep(0.05)
        lock.truncate(0)
        print(os.getpid(), file=lock, flush=True)
        yield


def make_folder(folder: Path, mode: int) -> None:
    if not folder.is_dir():
        make_folder(folder.parent, 0o755)
        folder.mkdir(mode, exist_ok=True)
        sync_folder(folder.parent)


def sync_folder(folder: Path) -> None:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
