"""Temporary folders that don't outlast a killed process for long."""

import fcntl
import os
import shutil
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

PREFIX = "daybook-scratch-"
LOCKED_WITHIN = 5  # seconds: a folder that is younger may be about to be locked


@contextmanager
def folder() -> Iterator[Path]:
    """Make a temporary folder for the block. It is locked meanwhile, which shows that its process is alive."""
    remove_abandoned()
    with tempfile.TemporaryDirectory(prefix=PREFIX) as name, _locked(Path(name)):
        yield Path(name)


def remove_abandoned() -> None:
    """Remove the temporary folders that nobody has locked."""
    for path in Path(tempfile.gettempdir()).glob(f"{PREFIX}*"):
        with suppress(OSError):  # it is in use, or another account's
            if path.lstat().st_mtime < time.time() - LOCKED_WITHIN:
                with _locked(path):
                    shutil.rmtree(path)


@contextmanager
def _locked(path: Path) -> Iterator[None]:
    """Lock a folder during the block, or raise OSError if another has it."""
    descriptor = os.open(path, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        yield
    finally:
        os.close(descriptor)
