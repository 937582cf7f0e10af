"""Private Postgres and Redis servers, shared by every command of one installation.

Each command holds a shared file lock for as long as it needs a server, and the last one to leave stops it.
The kernel drops a killed command's lock, so the next command adopts the server and stops it in turn.
"""

import fcntl
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

from portal.embedded.server import Server
from portal.home import private_folder


@contextmanager
def running(server: Server) -> Iterator[None]:
    with _lock_file(server, "users") as users:
        try:
            with _turn(server):
                fcntl.flock(users, fcntl.LOCK_SH)
            ensure_started(server)
            yield
        finally:
            with _turn(server), suppress(BlockingIOError):
                fcntl.flock(users, fcntl.LOCK_UN)
                fcntl.flock(users, fcntl.LOCK_EX | fcntl.LOCK_NB)
                server.stop()
                fcntl.flock(users, fcntl.LOCK_UN)


def ensure_started(server: Server) -> None:
    with _turn(server):
        if not server.listens():
            server.start()
        server.wait_until_ready()


@contextmanager
def _turn(server: Server) -> Iterator[None]:
    """Starting, joining and stopping happen one at a time."""
    with _lock_file(server, "control") as control:
        fcntl.flock(control, fcntl.LOCK_EX)
        yield


def _lock_file(server: Server, purpose: str) -> IO[str]:
    folder: Path = private_folder(private_folder(server.data) / "run")
    return (folder / f"{server.name}.{purpose}.lock").open("a")
