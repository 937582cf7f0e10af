"""Loading an archive's logs into an installation whose database is lost. Each file says where its lines belong."""

import json
import time
from collections import defaultdict
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import IO, Any

from ingest.batches.results import FileResult, LoadResult, State
from ingest.files import archive
from ingest.files.content import zstd
from ingest.files.log_paths import Found
from ingest.ledger import tombstones
from ingest.load import loader
from ingest.load.corrections import ArchivedFacts
from ingest.load.log_file import Options

LONGEST_HEADER = 1 << 16


@dataclass
class ArchiveFile:
    path: Path
    facts: dict[str, Any]  # from its header

    @property
    def start(self) -> int:
        return int(self.facts["start"])


def replay(folder: Path, progress: loader.Progress | None = None) -> LoadResult:
    """Load every log of an archive that isn't forgotten, each with its names and its format."""
    result = LoadResult()
    files_by_log: dict[tuple[int, str], list[ArchiveFile]] = defaultdict(list)
    for path in sorted(folder.rglob("*.log.zst")):
        try:
            with path.open("rb") as file:
                facts = archive.facts_in(file.read(LONGEST_HEADER))
            files_by_log[facts["log"], facts["head"]].append(ArchiveFile(path, facts))
        except ValueError as error:
            result.files.append(FileResult(str(path), State.FAILED, str(error)))

    tombstones.adopt_notes(folder)
    forgotten = {path.name for path in folder.rglob("forgotten/*")}
    renamed = {path.name: json.loads(path.read_bytes()) for path in folder.rglob(f"renamed/*.v{archive.VERSION}")}
    loads: dict[Options, list[Found]] = defaultdict(list)
    for (log_id, head), files in files_by_log.items():
        if Path(archive.tombstone_key(log_id, head)).name in forgotten:
            continue
        files.sort(key=lambda file: (file.start, -file.path.stat().st_size))
        names = renamed.get(Path(archive.renaming_key(log_id, head)).name) or _find_latest_names(files)
        newest = files[-1].facts
        options = Options(names["server"], names["vhost"], newest["format"], newest["given_zone"])
        loads[options].append(_describe_log(files, names))

    for options, logs in loads.items():
        result.files += loader.load_files(logs, options, progress).files
    return result


def _find_latest_names(files: list[ArchiveFile]) -> dict[str, Any]:
    """Find the last server and vhost that a log was given. A later load may have given none."""
    names = {"server": "", "vhost": "", "vhost_outranks": False}
    for file in files:
        if file.facts["server"]:
            names["server"] = file.facts["server"]
        if file.facts["vhost"]:
            names["vhost"] = file.facts["vhost"]
            names["vhost_outranks"] = file.facts["vhost_outranks"]
    return names


def _describe_log(files: list[ArchiveFile], names: dict[str, Any]) -> Found:
    """Describe a log as a remote file, which is fetched by joining its archive files."""
    newest = files[-1]
    on_disk = newest.path.stat()
    return Found(
        newest.facts["path"],
        vhost=names["vhost"] if names["vhost_outranks"] else "",
        facts=ArchivedFacts(str(time.time()), on_disk.st_size, on_disk.st_mtime, partial(_join, files)),
        labels=newest.facts["labels"],
        altered=newest.facts["altered"],
        shipped=newest.facts["shipped"],
    )


def _join(files: list[ArchiveFile], joined: IO[bytes]) -> None:
    """Write a log's bytes. Its files overlap where a line was archived half written, or after a crash."""
    for file in files:
        try:
            data = zstd.decompress(file.path.read_bytes())
        except zstd.ZstdError:
            # Elsewhere, another file has its bytes or the next one shows that they are missing.
            if file is files[-1] and all(other.start < file.start for other in files[:-1]):
                raise OSError(f"{file.path} is damaged") from None
            continue
        if file.start > joined.tell():
            raise OSError(f"bytes {joined.tell():,} to {file.start:,} of it are missing from the archive")
        joined.write(data[joined.tell() - file.start :])
