"""Listing again the archive files of forgotten logs that the ledger has no row for, so that pruning reaches them.

Version 0.2 dropped a forgotten log's rows when its lines were loaded anew. Its note and its files stayed.
"""

from collections import defaultdict
from datetime import UTC, datetime, timedelta
from pathlib import PurePosixPath
from typing import Any

from django.db.models import Max

from ingest import locks
from ingest.files import archive
from ingest.files.content import zstd
from ingest.models import Log, Segment, Unlisted, data_store


def adopt() -> None:
    """Give each such log a row as a replaced one. After the first time there are none."""
    orphans = _find_orphans()
    if not orphans:
        return
    files: dict[int, list[tuple[str, dict[str, Any]]]] = defaultdict(list)
    known = set(Segment.objects.values_list("key", flat=True))
    known.update(Unlisted.objects.values_list("pattern", flat=True))
    for key in sorted(data_store().keys(f"{archive.FOLDER}/*/*/*/*/*{archive.SUFFIX}") - known):
        facts = _read_facts(key)
        if facts and orphans.get(facts["log"]) == facts["head"]:
            files[facts["log"]].append((key, facts))
    with locks.ledger():
        for log_id, head in orphans.items():
            _list_files(log_id, head, files[log_id])


def _find_orphans() -> dict[int, str]:
    """Return the head of each log that has a note and no row. An id above all others is another database's."""
    noted = {}
    for key in data_store().keys(f"{archive.FOLDER}/forgotten/*.v{archive.VERSION}"):
        log_id, _, head = PurePosixPath(key).stem.partition("-")
        noted[int(log_id)] = head
    known = set(Log.objects.filter(pk__in=noted).values_list("pk", flat=True))
    newest = Log.objects.aggregate(pk=Max("pk", default=0))["pk"]
    return {log_id: head for log_id, head in noted.items() if log_id not in known and log_id < newest}


def _read_facts(key: str) -> dict[str, Any] | None:
    """Return an archive file's header with its size and number of lines, or None if it can't be read."""
    try:
        packed = data_store().read(key)
        data = zstd.decompress(packed)
        return archive.facts_in(packed) | {"size": len(data), "lines": data.count(b"\n")}
    except (FileNotFoundError, ValueError, zstd.ZstdError):
        return None


def _list_files(log_id: int, head: str, files: list[tuple[str, dict[str, Any]]]) -> None:
    """Save a replaced log with a segment for each of these files."""
    log = Log(pk=log_id, head=head, forgotten=True, replaced=True)
    segments = {}
    for key, facts in files:
        # A file lies in the folder of its first hit's day, which is all that is known of its time.
        day = datetime.strptime("-".join(key.split("/")[1:4]), "%Y-%m-%d").replace(tzinfo=UTC)
        log.first_time = min(log.first_time or day, day)
        log.last_time = max(log.last_time or day, day + timedelta(1))
        log.path = facts["path"]
        log.vhost = facts["vhost"]
        log.vhost_outranks = facts["vhost_outranks"]
        if facts["start"] in segments:  # a crash left a second copy of these bytes
            Unlisted.add(key)
            continue
        place = {name: facts[name] for name in ("start", "size", "first_line", "lines", "sha256")}
        segments[facts["start"]] = Segment(log=log, key=key, hits=0, rejected=0, unterminated=False, **place)
    log.save(force_insert=True)
    Segment.objects.bulk_create(segments.values())
