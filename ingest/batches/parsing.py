"""Parsing the new lines of access logs into hits, many pieces at a time."""

from dataclasses import replace

import polars as pl
from polars import col

from ingest import formats
from ingest.batches.pieces import Piece
from ingest.formats.base import NO_REQUEST, Format, reject_all
from ingest.frames.text import printable

PARSER_FAILED = (pl.exceptions.PolarsError, pl.exceptions.PanicException)
Numbered = list[tuple[int, Piece]]  # pieces, each with its number in the batch


def parse_pieces(pieces: list[Piece]) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Return the hits and the rejected lines of any pieces. The column `piece` has each row's place in the list.

    Pieces of one format are parsed together, as a call into Polars costs the same for ten lines as for a thousand.
    """
    alike: dict[object, Numbered] = {}
    for number, piece in enumerate(pieces):
        layout = piece.layout
        if not layout.format.headers:
            piece.headers = b""  # any are the open events of what was read as an error log
        alike.setdefault((layout.format.cuts, layout.wrappers, layout.zones), []).append((number, piece))

    parts = []
    for numbered in alike.values():
        parts += _parse_or_reject(numbered)
    return pl.concat(hits for hits, _ in parts), pl.concat(rejects for _, rejects in parts)


def _parse_or_reject(numbered: Numbered) -> list[tuple[pl.DataFrame, pl.DataFrame]]:
    """Parse pieces together. Should the parser itself fail on one, its lines are rejected, and the others load."""
    try:
        return [parse(numbered)]
    except PARSER_FAILED as error:
        reason = describe_failure(error)

    if len(numbered) > 1:  # find out which it was
        parts = []
        for number, piece in numbered:
            parts += _parse_or_reject([(number, piece)])
        return parts
    number, piece = numbered[0]
    rejecting_all = Format("", "", (lambda lines: reject_all(lines, reason),))
    return [parse([(number, replace(piece, layout=formats.Layout(rejecting_all)))])]


def describe_failure(error: BaseException) -> str:
    """Word the reason for rejecting lines that the parser itself has failed on."""
    return printable(f"Daybook failed on this part of the file ({error})"[:200])


def parse(numbered: Numbered) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Return the hits and the rejected lines of pieces with one layout. Blank lines and headers are neither."""
    blocks = []
    for _, piece in numbered:
        blocks += [block for block in (piece.headers, *piece.blocks) if block]
    text = formats.split_lines(blocks)
    places = _place_lines(numbered)

    layout = numbered[0][1].layout
    rows = layout.parse(places.select("file", "written", line=text))  # raises if a line lacks its place
    rows = rows.hstack(places.select("log", "cut_at", piece="file", line=col("number").cast(pl.UInt32)))

    is_new = places["number"] >= places["first"]  # and not an earlier piece's header
    rejects = rows.select("piece", "line", "reason", text=text).filter(col("reason") != NO_REQUEST, is_new)

    hits = rows
    is_hit = rows["reason"].is_null()
    if not is_hit.all():
        hits = rows.filter(is_hit)
    if hits["copies"].null_count() < hits.height:  # one syslog line may stand for several hits
        hits = hits.with_columns(copies=pl.int_ranges(col("copies").fill_null(1))).explode("copies")
    return hits.drop("reason", "copies"), rejects


def _place_lines(numbered: Numbered) -> pl.DataFrame:
    """Make a row for each line of the pieces and of the headers before them, with its log and its number there."""
    pieces = [piece for _, piece in numbered]
    table = pl.DataFrame(
        {
            "file": [number for number, _ in numbered],
            "log": pl.Series([piece.log.pk for piece in pieces], dtype=pl.UInt32),
            "written": [piece.written for piece in pieces],
            "cut_at": pl.Series([piece.cut_at for piece in pieces], dtype=pl.Int64),
            "first": [piece.first_line for piece in pieces],
            "before": [piece.headers.count(b"\n") for piece in pieces],
            "lines": [piece.lines for piece in pieces],
        }
    )
    numbers = pl.int_ranges(col("first") - col("before"), col("first") + col("lines"))
    return table.with_columns(number=numbers).drop("before", "lines").explode("number")
