"""Loading an archive's logs into an installation whose database is lost. Each file says where its lines belong."""

import json
import os
import time
from collections import defaultdict
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import IO, Any

from ingest.batches.results import FileResult, LoadResult, State
from ingest.files import archive
from ingest.files.content import zstd
from ingest.files.log_paths import Found, RemoteFacts
from ingest.ledger import tombstones
from ingest.load import loader
from ingest.load.log_file import Options

LONGEST_HEADER = 1 << 16
Part = tuple[dict[str, Any], Path]


def replay(folder: Path, progress: loader.Progress | None = None) -> LoadResult:
    result, logs, loads = LoadResult(), defaultdict(list), defaultdict(list)
    for path in sorted(folder.rglob("*.log.zst")):
        try:
            with path.open("rb") as file:
                facts = archive.facts_in(file.read(LONGEST_HEADER))
            logs[facts["log"], facts["head"]].append((facts, path))
        except ValueError as error:
            result.files.append(FileResult(str(path), State.FAILED, str(error)))
    tombstones.adopt_notes(folder)
    forgotten = {path.name for path in folder.rglob("forgotten/*")}
    renamed = {path.name: json.loads(path.read_bytes()) for path in folder.rglob(f"renamed/*.v{archive.VERSION}")}
    for log, parts in logs.items():
        if Path(archive.tombstone_key(*log)).name in forgotten:
            continue
        parts.sort(key=lambda part: (part[0]["start"], -part[1].stat().st_size))
        server, vhost = (
            next((facts for facts, _ in reversed(parts) if facts[name]), parts[-1][0]) for name in ("server", "vhost")
        )
        if names := renamed.get(Path(archive.renaming_key(*log)).name):
            server = vhost = names
        newest, path = parts[-1]
        options = Options(server["server"], vhost["vhost"], newest["format"], newest["given_zone"])
        remote = RemoteFacts(str(time.time()), path.stat().st_size, os.path.getmtime(path), partial(_join, parts))  # noqa: PTH204
        loads[options].append(
            Found(
                newest["path"],
                vhost=vhost["vhost"] * vhost["vhost_outranks"],
                facts=remote,
                labels=newest["labels"],
                altered=newest["altered"],
                shipped=newest["shipped"],
            )
        )
    for options, files in loads.items():
        result.files += loader.load_files(files, options, progress).files
    return result


def _join(parts: list[Part], file: IO[bytes]) -> None:
    """Parts may overlap: a line that was archived half written, or a batch that a crash kept from the ledger."""
    for start, data in _readable(parts):
        if start > file.tell():
            raise OSError(f"bytes {file.tell():,} to {start:,} of it are missing from the archive")
        file.write(data[file.tell() - start :])


def _readable(parts: list[Part]) -> Iterator[tuple[int, bytes]]:
    for facts, path in parts:
        try:
            yield facts["start"], zstd.decompress(path.read_bytes())
        except zstd.ZstdError:
            if facts is parts[-1][0] and all(other["start"] < facts["start"] for other, _ in parts[:-1]):
                raise OSError(f"{path} is damaged") from None
