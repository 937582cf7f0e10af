"""Parsing, archiving and storing a batch of new bytes. This touches no database, so threads share it."""

import hashlib
from dataclasses import dataclass, field, replace
from datetime import UTC, date, datetime, timedelta
from itertools import chain
from typing import cast

import polars as pl
from polars import col

from ingest import formats
from ingest.batches import event_store
from ingest.batches.log_names import Names
from ingest.batches.results import FileResult, Reject
from ingest.files import archive, detail
from ingest.files.store import Store
from ingest.formats.base import ERROR, NO_REQUEST, Format, rejected
from ingest.formats.errors import event_rows, event_sites
from ingest.formats.errors.event_lines import first_open_line
from ingest.frames.text import printable
from ingest.models import EventFile, Log, Segment

REJECTS_KEPT = 100  # of each log
REJECT_LENGTH = 2000
CLOSED = col("open_at").is_null()
STRAY = timedelta(1)
_PARSER_FAILED = (pl.exceptions.PolarsError, pl.exceptions.PanicException)


@dataclass
class Piece:
    """New bytes of one log: whole lines, or one unterminated line. It becomes a segment."""

    log: Log
    names: Names
    layout: formats.Layout
    given_format: str
    result: FileResult
    written: date  # when its file was last written
    start: int
    first_line: int
    replaces: Segment | None = None
    headers: bytes = b""  # the header lines in force at its start
    headers_after: bytes = b""
    blocks: list[bytes] = field(default_factory=list)
    size: int = 0
    lines: int = 0
    unterminated: bool = False

    @property
    def holds_errors(self) -> bool:
        return self.layout.format.kind == self.log.kind == ERROR


@dataclass
class StoredPiece:
    piece: Piece
    segment: Segment
    rejects: list[Reject]
    times: tuple[datetime, datetime] | None = None
    opened: datetime | None = None  # the time of its first hit
    have_vhosts: bool = False
    covers: tuple[datetime, datetime] | None = None
    sites: set[str] = field(default_factory=set)  # of its events


@dataclass
class StoredBatch:
    name: str
    pieces: list[StoredPiece]
    hits: pl.DataFrame
    events: pl.DataFrame
    event_file: EventFile | None = None  # has those that are not open


def keys_of(name: str) -> tuple[str, ...]:
    """All that the batch of this name may write."""
    return archive.keys_of(name), detail.key_of(name), event_store.keys_of(name)


def store_batch(store: Store, name: str, pieces: list[Piece]) -> StoredBatch:
    of_errors = [piece for piece in pieces if piece.holds_errors]
    of_hits = [piece for piece in pieces if not piece.holds_errors]
    stored, hits = _store_hits(store, name, of_hits) if of_hits else ([], pl.DataFrame(schema=detail.SCHEMA))
    last = {piece.log.pk: piece for piece in of_errors}
    frames = [event_store.none()]
    for number, piece in enumerate(of_errors, len(of_hits)):
        each, events = _store_errors(store, f"{name}-{number}", piece)
        stored.append(each)
        frames.append(events if last[piece.log.pk] is piece else events.filter(CLOSED))
    events = pl.concat(frames)
    if (closed := events.filter(CLOSED)).height < event_store.FEWEST_IN_A_FILE:
        return StoredBatch(name, stored, hits, events)
    return StoredBatch(name, stored, hits, events, event_store.write(store, name, closed))


def _store_errors(store: Store, name: str, piece: Piece) -> tuple[StoredPiece, pl.DataFrame]:
    """Its segment counts lines as hits, so that what is read adds up as for any log."""
    try:
        parsed = event_rows.parse(piece.layout, piece.headers, piece.blocks, piece.first_line, piece.written)
    except _PARSER_FAILED as error:
        reject = Reject(piece.first_line, _failure(error), "")
        return StoredPiece(piece, _segment(store, name, piece, None, 0, piece.lines), [reject]), event_store.none()
    is_open = col("line") >= first_open_line(piece.headers_after, piece.first_line + piece.lines - piece.unterminated)
    open_at = pl.when(is_open).then(pl.lit(piece.start + piece.size, pl.Int64))
    events = parsed.events.with_columns(log=pl.lit(piece.log.pk, pl.UInt32), open_at=open_at).select(*event_rows.SCHEMA)
    times = (events["time"].min(), events["time"].max()) if events.height else None
    segment = _segment(store, name, piece, events["time"][0] if times else None, parsed.lines, 0)
    stored = StoredPiece(piece, segment, [], cast("tuple[datetime, datetime] | None", times))
    stored.sites = {event_sites.FOLDER if "/" in site else site for site in events["site"].unique()}
    stored.have_vhosts = bool(stored.sites - event_sites.NAMELESS)
    stored.opened = events["time"][0] if times else None
    return stored, events


def _store_hits(store: Store, name: str, pieces: list[Piece]) -> tuple[list[StoredPiece], pl.DataFrame]:
    """Small files are parsed together: a call into Polars costs the same for ten lines as for a thousand."""
    kinds: dict[object, list[tuple[int, Piece]]] = {}
    for number, piece in enumerate(pieces):
        if not piece.layout.format.headers:
            piece.headers = b""  # any are the open events of what was read as an error log
        kinds.setdefault((piece.layout.format.cuts, piece.layout.wrappers, piece.layout.zones), []).append(
            (number, piece)
        )
    hits, rejects = (
        pl.concat(frames) for frames in zip(*chain.from_iterable(map(_parse_apart, kinds.values())), strict=True)
    )
    facts = hits.group_by("piece").agg(
        pl.len(),
        opened=col("time").first(),
        first=col("time").min(),
        last=col("time").max(),
        early=col("time").head(5).median(),
        late=col("time").tail(5).median(),
        have_vhosts=col("vhost").first().is_not_null(),
    )
    by_piece = facts.rows_by_key("piece", named=True, unique=True)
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
    return stored, hits


def _parse_apart(numbered: list[tuple[int, Piece]]) -> list[tuple[pl.DataFrame, pl.DataFrame]]:
    """Should the parser itself fail on a piece, that piece's lines are rejected, and the others load."""
    try:
        return [parse(numbered)]
    except _PARSER_FAILED as error:
        if len(numbered) > 1:
            return [frames for pair in numbered for frames in _parse_apart([pair])]
        (number, piece), reason = numbered[0], _failure(error)
        failed = Format("", "", (lambda lines: rejected(lines, reason),))
        return [parse([(number, replace(piece, layout=formats.Layout(failed)))])]


def _failure(error: BaseException) -> str:
    return printable(f"Daybook failed on this part of the file ({error})"[:200])


def parse(numbered: list[tuple[int, Piece]]) -> tuple[pl.DataFrame, pl.DataFrame]:
    """The hits and the rejected lines. Blank lines and headers are neither."""
    text = formats.split_lines([block for _, p in numbered for block in (p.headers, *p.blocks) if block])
    pieces = pl.DataFrame(
        {
            "file": [number for number, _ in numbered],
            "log": pl.Series([p.log.pk for _, p in numbered], dtype=pl.UInt32),
            "written": [p.written for _, p in numbered],
            "cut_at": pl.Series([p.start + p.size if p.unterminated else None for _, p in numbered], dtype=pl.Int64),
            "first": [p.first_line for _, p in numbered],
            "before": [p.headers.count(b"\n") for _, p in numbered],
            "lines": [p.lines for _, p in numbered],
        }
    )
    numbers = pl.int_ranges(col("first") - col("before"), col("first") + col("lines"))
    places = pieces.with_columns(number=numbers).drop("before", "lines").explode("number")
    rows = numbered[0][1].layout.parse(places.select("file", "written", line=text))  # raises if a line lacks its place
    rows = rows.hstack(places.select("log", "cut_at", piece="file", line=col("number").cast(pl.UInt32)))
    is_hit = rows["reason"].is_null()
    rejects = rows.select("piece", "line", "reason", text=text).filter(
        col("reason") != NO_REQUEST, places["number"] >= places["first"]
    )
    hits = rows if is_hit.all() else rows.filter(is_hit)
    if hits["copies"].null_count() < hits.height:
        hits = hits.with_columns(copies=pl.int_ranges(col("copies").fill_null(1))).explode("copies")
    return hits.drop("reason", "copies"), rejects


def _segment(store: Store, name: str, piece: Piece, first: datetime | None, hits: int, rejected: int) -> Segment:
    """Archives the piece's bytes."""
    blocks, piece.blocks, checksum = piece.blocks, [], hashlib.sha256()
    for block in blocks:
        checksum.update(block)
    digest = checksum.hexdigest()
    server = piece.names.server.name if piece.names.server else ""
    place = {
        "log": piece.log.pk,
        "head": piece.log.head,
        "start": piece.start,
        "first_line": piece.first_line,
        "sha256": digest,
        "vhost": piece.names.vhost,
        "vhost_outranks": piece.names.vhost_outranks,
        "format": piece.given_format,
        "zone": piece.layout.zones.given or piece.layout.zones.default,
        "given_zone": piece.layout.zones.given,
        "path": piece.result.path,
        "labels": piece.log.labels,
        "altered": piece.log.altered,
        "shipped": piece.log.shipped,
    }
    day = (first or datetime.now(UTC)).date()
    return Segment(
        log_id=piece.log.pk,
        start=piece.start,
        size=piece.size,
        first_line=piece.first_line,
        lines=piece.lines,
        hits=hits,
        rejected=rejected,
        unterminated=piece.unterminated,
        sha256=digest,
        key=archive.write(store, name, blocks, day, server, place),
    )


def _archive(store: Store, name: str, piece: Piece, facts: dict | None, rejects: pl.DataFrame) -> StoredPiece:
    first, hits = (facts["first"], facts["len"]) if facts else (None, 0)
    segment = _segment(store, name, piece, first, hits, rejects.height)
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
    return StoredPiece(
        piece, segment, samples, (facts["first"], facts["last"]), facts["opened"], facts["have_vhosts"], _covers(facts)
    )


def _covers(facts: dict) -> tuple[datetime, datetime] | None:
    """One line with a wrong date must not vouch for all the days between it and the others."""
    first, last, now = facts["first"], facts["last"], datetime.now(UTC)
    if facts["len"] >= 20:
        first = first if facts["early"] - first < STRAY else facts["early"]
        last = last if last - facts["late"] < STRAY else facts["late"]
    if last > now + STRAY:
        last = facts["late"]
    return (first, last) if first <= last <= now + STRAY else None
