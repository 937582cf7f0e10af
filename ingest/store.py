"""Immutable files under the data folder, durable before the ledger lists them."""

import os
from collections.abc import Iterable
from pathlib import Path


class Store:
    def __init__(self, root: Path) -> None:
        self.root = root

    def path(self, key: str) -> Path:
        return self.root / key

    def write(self, key: str, *parts: bytes | memoryview) -> None:
        self.write_all(key, parts)

    def write_all(self, key: str, parts: Iterable[bytes | memoryview]) -> None:
        """A crash may leave part of a file. Its key is never reused or listed."""
        path = self.path(key)
        self._make_folder(path.parent)
        with open(path, "xb", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
            file.writelines(parts)
            file.flush()
            os.fsync(file.fileno())
        _sync(path.parent)

    def remove(self, pattern: str) -> None:
        for path in self.root.glob(pattern):
            path.unlink(missing_ok=True)

    def _make_folder(self, folder: Path) -> None:
        if not folder.exists():
            self._make_folder(folder.parent)
            folder.mkdir(mode=0o700, exist_ok=True)
            _sync(folder.parent)


def _sync(folder: Path) -> None:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
