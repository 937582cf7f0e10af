"""Immutable files, durable before the ledger lists them. They lie in the data folder, another folder or a bucket."""

import os
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cache
from pathlib import Path
from typing import IO, Any, Protocol

import polars as pl


class Location(Protocol):
    """Reading raises FileNotFoundError, or another OSError."""

    def write(self, key: str, parts: Iterable[bytes | memoryview]) -> None: ...

    def open(self, key: str) -> IO[bytes]: ...

    def read(self, key: str, span: range | None = None) -> bytes:
        """All of the file, or a span of its bytes."""

    def scan(self, keys: Sequence[str], **options: Any) -> pl.LazyFrame:
        """Parquet files."""

    def keys(self, *patterns: str) -> list[str]: ...

    def remove(self, *patterns: str) -> None: ...


class Folder:
    def __init__(self, root: Path) -> None:
        self.root = root

    def write(self, key: str, parts: Iterable[bytes | memoryview]) -> None:
        """A crash may leave part of a file. Its key is not listed."""
        path = self.root / key
        self._make_folder(path.parent)
        with open(path, "wb", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
            file.writelines(parts)
            file.flush()
            os.fsync(file.fileno())
        _sync(path.parent)

    def open(self, key: str) -> IO[bytes]:
        return (self.root / key).open("rb")

    def read(self, key: str, span: range | None = None) -> bytes:
        with self.open(key) as file:
            return file.read() if span is None else os.pread(file.fileno(), len(span), span.start)

    def scan(self, keys: Sequence[str], **options: Any) -> pl.LazyFrame:
        return pl.scan_parquet([self.root / key for key in keys], **options)

    def keys(self, *patterns: str) -> list[str]:
        return [str(path.relative_to(self.root)) for pattern in patterns for path in self.root.glob(pattern)]

    def remove(self, *patterns: str) -> None:
        for key in self.keys(*patterns):
            (self.root / key).unlink(missing_ok=True)

    def _make_folder(self, folder: Path) -> None:
        if not folder.exists():
            self._make_folder(folder.parent)
            folder.mkdir(mode=0o700, exist_ok=True)
            _sync(folder.parent)


class Store:
    """What was archived in the data folder stays readable there after the archive has moved."""

    def __init__(self, data_folder: Path, shared: Location | None = None, archive: Location | None = None) -> None:
        self._home = Folder(data_folder)
        self._shared = shared or self._home
        self._archive = archive or self._shared

    def write(self, key: str, parts: Iterable[bytes | memoryview]) -> None:
        self._places_for(key)[0].write(key, parts)

    def open(self, key: str) -> IO[bytes]:
        return self._place_of(key).open(key)

    def read(self, key: str, span: range | None = None) -> bytes:
        return self._place_of(key).read(key, span)

    def scan(self, keys: Sequence[str], schema: dict[str, Any]) -> pl.LazyFrame:
        """Parquet files. A column that one lacks is null."""
        if not keys:
            return pl.LazyFrame(schema=schema)
        return self._shared.scan(keys, schema=schema, glob=False, hive_partitioning=False, missing_columns="insert")

    def keys(self, *patterns: str) -> set[str]:
        return {key for place, own in self._by_place(patterns).items() for key in place.keys(*own)}

    def remove(self, *patterns: str) -> None:
        for place, own in self._by_place(patterns).items():
            place.remove(*own)

    def _places_for(self, key: str) -> list[Location]:
        """New files go to the first."""
        return [*dict.fromkeys([self._archive, self._home])] if key.startswith("archive/") else [self._shared]

    def _place_of(self, key: str) -> Location:
        first, *older = self._places_for(key)
        return self._home if older and (self._home.root / key).exists() else first

    def _by_place(self, patterns: Iterable[str]) -> dict[Location, list[str]]:
        found = defaultdict(list)
        for pattern in patterns:
            for place in self._places_for(pattern):
                found[place].append(pattern)
        return found


@cache
def place_at(setting: str) -> Location:
    """A folder, or s3://KEY:SECRET@bucket/prefix?endpoint=…&region=…"""
    if not setting.startswith("s3://"):
        return Folder(Path(setting).expanduser().absolute())
    from ingest.files.remote.bucket import Bucket  # boto3 takes long to import

    return Bucket.at(setting)


def _sync(folder: Path) -> None:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
