"""Making pruned detail again from the archive."""

import logging
from collections.abc import Iterable, Iterator

import polars as pl
from django.utils import timezone

from ingest import formats, locks
from ingest.batches import batch, erased_rows
from ingest.batches.log_names import Names
from ingest.batches.results import FileResult
from ingest.files import archive, detail
from ingest.files.content import BLOCK_BYTES, zstd
from ingest.formats.base import ERROR
from ingest.models import DetailFile, Log, data_store

logger = logging.getLogger(__name__)


class Gone(Exception):
    """The archive can't give the same hits again."""


def restore(files: Iterable[DetailFile]) -> list[DetailFile]:
    """Those of the files that are there, or could be brought back."""
    return [file for file in files if file.key or _restore(file)]


def remove_unfinished() -> None:
    """What a crash or a full disk left of a file, which may never be needed again."""
    store, pruned = data_store(), DetailFile.objects.filter(key="")
    next_keys = {detail.key_after(*row): row for row in pruned.values_list("pk", "restored")}
    for key in next_keys.keys() & store.keys(f"{detail.FOLDER}/*/*") if next_keys else ():
        pk, restored = next_keys[key]
        with locks.ledger():
            if pruned.filter(pk=pk, restored=restored).exists():
                store.remove(key)


def _restore(file: DetailFile) -> bool:
    logs = Log.objects.in_bulk(file.log_ids)
    try:
        parts = [_hits(logs[pk], first, last, rows) for pk, first, last, rows in file.spans or [] if pk in logs]
    except Gone:
        return False
    except (FileNotFoundError, zstd.ZstdError) as error:
        logger.warning("Pruned detail can't be restored: %s", error)
        return False
    hits = pl.concat(parts) if parts else pl.DataFrame(schema=detail.SCHEMA)
    with locks.ledger():  # or an erasure could pass this file by
        if (row := DetailFile.objects.filter(pk=file.pk, key="", restored=file.restored)).exists():
            key = detail.key_after(file.pk, file.restored)
            detail.write(data_store(), key, erased_rows.applied(hits, logs.values()))
            row.update(key=key, restored=timezone.now())
    file.refresh_from_db()
    return bool(file.key)


def _hits(log: Log, first: int, last: int, rows: int) -> pl.DataFrame:
    hits = pl.concat(batch.parse([(0, piece)])[0] for piece in _pieces(log, first, last))
    hits = hits.filter(pl.col("line").is_between(first, last))
    if hits.height != rows:
        raise Gone
    return hits


def _pieces(log: Log, first: int, last: int) -> Iterator[batch.Piece]:
    """A format with headers needs those of every earlier segment."""
    layout, headers = None, b""
    for segment in log.segments.filter(first_line__lte=last).order_by("start"):
        wanted = segment.first_line + segment.lines > first
        if not (wanted or (layout.format.headers if layout else segment.key)):
            continue
        if not segment.key:
            raise Gone
        packed = data_store().read(segment.key)
        data, zones = zstd.decompress(packed), formats.Zones(log.given_zone, archive.facts_in(packed)["zone"])
        if not (layout := layout or formats.detect(data[:BLOCK_BYTES], log.given_format, zones)):
            raise Gone
        if layout.format.kind == ERROR:  # the notices before a container's first request
            layout = None
            continue
        if wanted:
            written = (log.last_time or log.updated).date()
            piece = batch.Piece(log, Names(), layout, "", FileResult(""), written, segment.start, segment.first_line)
            piece.headers, piece.blocks, piece.unterminated = headers, [data], segment.unterminated
            piece.size, piece.lines = segment.size, segment.lines
            yield piece
        headers = layout.headers_after(headers, data)
