"""Parsing, archiving and storing a batch of new bytes. This touches no database, so threads share it."""

import hashlib
from dataclasses import dataclass, field
from datetime import UTC, datetime
from itertools import groupby

import polars as pl
from polars import col

from ingest import archive, detail, formats
from ingest.alignment import OPENING
from ingest.matching import Names
from ingest.models import Log, Segment
from ingest.results import FileResult, Reject
from ingest.store import Store
from ingest.text import printable

REJECTS_KEPT = 100  # of each log
REJECT_LENGTH = 2000


@dataclass
class Piece:
    """New bytes of one log: whole lines, or one unterminated line. It becomes a segment."""

    log: Log
    names: Names
    format: formats.Format
    result: FileResult
    start: int
    first_line: int
    replaces: Segment | None = None
    blocks: list[bytes] = field(default_factory=list)
    size: int = 0
    lines: int = 0
    unterminated: bool = False


@dataclass
class StoredPiece:
    piece: Piece
    segment: Segment
    rejects: list[Reject]
    opening: tuple[datetime, str] | None = None  # of its first hit
    times: tuple[datetime, datetime] | None = None


@dataclass
class StoredBatch:
    name: str
    pieces: list[StoredPiece]
    hits: pl.DataFrame


def keys_of(name: str) -> tuple[str, str]:
    """All that the batch of this name may write."""
    return archive.keys_of(name), detail.key_of(name)


def store_batch(store: Store, name: str, pieces: list[Piece]) -> StoredBatch:
    """Small files are parsed together: a call into Polars costs the same for ten lines as for a thousand."""
    parsed = [_parse(list(run)) for _, run in groupby(enumerate(pieces), lambda pair: pair[1].format.parse)]
    hits, rejects = (pl.concat(frames) for frames in zip(*parsed, strict=True))
    facts = hits.group_by("piece").agg(pl.len(), first=col("time").min(), last=col("time").max())
    openings = hits.filter(col("piece").is_first_distinct()).select("piece", "time", opening=OPENING)
    by_piece = facts.join(openings, on="piece").rows_by_key("piece", named=True, unique=True)
    rejects_by_piece = rejects.partition_by("piece", as_dict=True)
    stored = [
        _archive(
            store,
            f"{name}-{number}",
            piece,
            by_piece.get(number),
            rejects_by_piece.get((number,), rejects.clear()),
        )
        for number, piece in enumerate(pieces)
    ]
    if hits.height:
        detail.write(store, detail.key_of(name), hits)
    return StoredBatch(name, stored, hits)


def _parse(numbered: list[tuple[int, Piece]]) -> tuple[pl.DataFrame, pl.DataFrame]:
    """The hits and the rejected lines. A blank line is neither."""
    text = formats.split_lines([block for _, piece in numbered for block in piece.blocks])
    places = pl.DataFrame(
        [
            (
                number,
                p.log.pk,
                p.first_line,
                p.first_line + p.lines,
                p.start + p.size if p.unterminated else None,
            )
            for number, p in numbered
        ],
        schema={
            "piece": pl.UInt32,
            "log": pl.UInt32,
            "line": pl.UInt32,
            "end": pl.UInt32,
            "cut_at": pl.Int64,
        },
        orient="row",
    )
    places = places.with_columns(pl.int_ranges("line", "end", dtype=pl.UInt32)).drop("end").explode("line")
    rows = places.hstack(formats.parse(numbered[0][1].format, text))  # raises unless each line has its row
    bad = rows["reason"].is_not_null()
    rejects = rows.select("piece", "line", "reason", text=text).filter(bad)
    hits = rows.drop("reason")
    return (
        hits.filter(~bad) if rejects.height else hits,
        rejects.filter(col("text").str.contains(r"[^ \t\r]")),
    )


def _archive(store: Store, name: str, piece: Piece, facts: dict | None, rejects: pl.DataFrame) -> StoredPiece:
    data = b"".join(piece.blocks)
    piece.blocks.clear()
    digest = hashlib.sha256(data).hexdigest()
    server = piece.names.server.name if piece.names.server else ""
    place = {
        "log": piece.log.pk,
        "start": piece.start,
        "first_line": piece.first_line,
        "sha256": digest,
        "vhost": piece.names.vhost,
        "vhost_outranks": piece.names.vhost_outranks,
        "format": piece.format.name,
        "path": piece.result.path,
    }
    day = (facts["first"] if facts else datetime.now(UTC)).date()
    segment = Segment(
        log_id=piece.log.pk,
        start=piece.start,
        size=piece.size,
        first_line=piece.first_line,
        lines=piece.lines,
        hits=facts["len"] if facts else 0,
        rejected=rejects.height,
        unterminated=piece.unterminated,
        sha256=digest,
        key=archive.write(store, name, data, day, server, place),
    )
    samples = [
        Reject(
            line,
            "it is cut off, and may not be fully written yet" if piece.unterminated else reason,
            printable(text[:REJECT_LENGTH]),
        )
        for _, line, reason, text in rejects.head(REJECTS_KEPT).iter_rows()
    ]
    if facts is None:
        return StoredPiece(piece, segment, samples)
    return StoredPiece(piece, segment, samples, (facts["time"], facts["opening"]), (facts["first"], facts["last"]))
