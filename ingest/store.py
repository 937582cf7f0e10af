"""Immutable files, durable before the ledger lists them. They lie in the data folder; the archive may lie elsewhere."""

import os
from collections.abc import Iterable
from functools import cache
from pathlib import Path
from typing import Protocol


class Place(Protocol):
    def write_all(self, key: str, parts: Iterable[bytes | memoryview]) -> None: ...

    def read(self, key: str) -> bytes:
        """Raises FileNotFoundError, or another OSError."""

    def remove(self, pattern: str) -> None: ...


class Folder:
    def __init__(self, root: Path) -> None:
        self.root = root

    def path(self, key: str) -> Path:
        return self.root / key

    def write_all(self, key: str, parts: Iterable[bytes | memoryview]) -> None:
        """A crash may leave part of a file. Its key is not listed."""
        path = self.path(key)
        self._make_folder(path.parent)
        with open(path, "wb", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
            file.writelines(parts)
            file.flush()
            os.fsync(file.fileno())
        _sync(path.parent)

    def read(self, key: str) -> bytes:
        return self.path(key).read_bytes()

    def remove(self, pattern: str) -> None:
        for path in self.root.glob(pattern):
            path.unlink(missing_ok=True)

    def _make_folder(self, folder: Path) -> None:
        if not folder.exists():
            self._make_folder(folder.parent)
            folder.mkdir(mode=0o700, exist_ok=True)
            _sync(folder.parent)


class Store(Folder):
    """What was archived in the data folder stays readable there after the archive has moved."""

    def __init__(self, root: Path, archive: Place | None = None) -> None:
        super().__init__(root)
        self._archive = archive

    def write(self, key: str, *parts: bytes | memoryview) -> None:
        (self._elsewhere(key) or self).write_all(key, parts)

    def read(self, key: str) -> bytes:
        elsewhere = self._elsewhere(key)
        return elsewhere.read(key) if elsewhere and not self.path(key).exists() else super().read(key)

    def remove(self, pattern: str) -> None:
        super().remove(pattern)
        if elsewhere := self._elsewhere(pattern):
            elsewhere.remove(pattern)

    def _elsewhere(self, key: str) -> Place | None:
        return self._archive if key.startswith("archive/") else None


@cache
def place_at(setting: str) -> Place:
    """A folder, or s3://KEY:SECRET@bucket/prefix?endpoint=…&region=…"""
    if not setting.startswith("s3://"):
        return Folder(Path(setting).expanduser().absolute())
    from ingest.remote.bucket import Bucket  # boto3 takes long to import

    return Bucket.at(setting)


def _sync(folder: Path) -> None:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
