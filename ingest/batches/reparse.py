"""Making pruned detail again from the archive."""

import logging
from collections.abc import Iterable, Iterator

import polars as pl
from django.utils import timezone

from ingest import formats, locks
from ingest.batches import erased_rows, parsing
from ingest.batches.log_names import Names
from ingest.batches.pieces import Piece
from ingest.batches.replacing import Replacement
from ingest.batches.results import FileResult
from ingest.files import archive, detail
from ingest.files.content import BLOCK_BYTES, zstd
from ingest.formats.base import ERROR
from ingest.models import DetailFile, Log, Segment, data_store

logger = logging.getLogger(__name__)


class Gone(Exception):
    """The archive can't give the same hits again."""


def restore(files: Iterable[DetailFile]) -> list[DetailFile]:
    """Bring back the pruned ones among these files, and return all that are there now.

    This parses logs, which takes long. Call it before taking `locks.ledger`.
    """
    present = []
    for file in files:
        if not file.key:
            _restore_file(file)
        if file.key:
            present.append(file)
    return present


def _restore_file(file: DetailFile) -> None:
    """Write a pruned file again, and give it a key. It gets none if the archive lacks its lines."""
    logs = Log.objects.in_bulk(file.log_ids)
    try:
        hits = _parse_spans(file, logs)
    except Gone:
        return
    except (FileNotFoundError, zstd.ZstdError) as error:
        logger.warning("Pruned detail can't be restored: %s", error)
        return
    replacement = Replacement([file], detail.key_of)
    with locks.ledger():  # The file is written under the lock, or an erasure could pass it by.
        # If another process has restored and pruned it meanwhile, its spans may be others.
        row = DetailFile.objects.filter(pk=file.pk, restored=file.restored)
        if row.exists() and replacement.swap():
            detail.write(data_store(), replacement.new_key, erased_rows.apply_tombstones(hits, logs.values()))
            row.update(key=replacement.new_key, restored=timezone.now())
    file.refresh_from_db()


def _parse_spans(file: DetailFile, logs: dict[int, Log]) -> pl.DataFrame:
    """Parse all the lines that a pruned file was made from."""
    parts = []
    for log_id, first_line, last_line, rows in file.spans or []:
        if log_id not in logs:
            continue
        hits = _parse_lines(logs[log_id], first_line, last_line)
        if hits.height != rows:
            raise Gone
        parts.append(hits)
    if not parts:
        return pl.DataFrame(schema=detail.SCHEMA)
    return pl.concat(parts)


def _parse_lines(log: Log, first_line: int, last_line: int) -> pl.DataFrame:
    parts = []
    for piece in _read_pieces(log, first_line, last_line):
        hits, _rejects = parsing.parse([(0, piece)])
        parts.append(hits)
    return pl.concat(parts).filter(pl.col("line").is_between(first_line, last_line))


def _read_pieces(log: Log, first_line: int, last_line: int) -> Iterator[Piece]:
    """Yield the segments that hold these lines of a log, ready to be parsed."""
    layout: formats.Layout | None = None
    headers = b""
    for segment in log.segments.filter(first_line__lte=last_line).order_by("start"):
        is_wanted = segment.first_line + segment.lines > first_line
        if not is_wanted and not _is_needed_for_later_lines(segment, layout):
            continue
        if not segment.key:
            raise Gone
        packed = data_store().read(segment.key)
        data = zstd.decompress(packed)
        zones = formats.Zones(log.given_zone, archive.facts_in(packed)["zone"])
        if layout is None:
            layout = formats.detect(data[:BLOCK_BYTES], log.given_format, zones)
        if layout is None:
            raise Gone
        if layout.format.kind == ERROR:  # the notices before a container's first request
            layout = None
            continue
        if is_wanted:
            yield _make_piece(log, segment, layout, headers, data)
        headers = layout.headers_after(headers, data)


def _is_needed_for_later_lines(segment: Segment, layout: formats.Layout | None) -> bool:
    """Tell whether an earlier segment must be read: to find the format, or for the headers of one that has them."""
    if layout is None:
        return bool(segment.key)
    return bool(layout.format.headers)


def _make_piece(log: Log, segment: Segment, layout: formats.Layout, headers: bytes, data: bytes) -> Piece:
    return Piece(
        log=log,
        names=Names(),
        layout=layout,
        given_format="",
        result=FileResult(""),
        written=(log.last_time or log.updated).date(),
        start=segment.start,
        first_line=segment.first_line,
        headers=headers,
        blocks=[data],
        size=segment.size,
        lines=segment.lines,
        unterminated=segment.unterminated,
    )
