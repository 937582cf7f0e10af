"""A file's layout (a format, inside any wrappers), and parsing lines by it."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

import polars as pl
from polars import col

from ingest.formats import beacons, facts
from ingest.formats.base import FACTS, NO_REQUEST, Format, Zones, overlay
from ingest.formats.wrappers import Wrapper

MAX_LINE_BYTES = 1 << 20
_BLANK_OR_COMMENT = r"^(?:#|[ \t\r\x1a]*$)"
_HEADER_WORDS = (re.compile(rb"#(?i:Fields|Software|Date|GMT-Offset):"), re.compile(rb"_micros"))


def split_lines(blocks: list[bytes]) -> pl.Series:
    """The lines without their endings. A byte that isn't UTF-8 is written as a web server would: \\xe9."""
    parts = [b"\n"]  # Polars takes text that starts like "x^" for compressed data, so lead with a blank line
    for block in blocks:
        if not block.isascii():
            block = block.decode(errors="backslashreplace").replace("\ufeff", "").encode()
        parts += [block, b"" if block.endswith(b"\n") else b"\n"]
    return pl.read_lines(b"".join(parts))["line"].slice(1)


@dataclass(frozen=True)
class Layout:
    format: Format
    wrappers: tuple[Wrapper, ...] = ()  # the outermost first
    zones: Zones = Zones()  # noqa: RUF009 (it is frozen)

    def __str__(self) -> str:
        return " in ".join([self.format.name, *(wrapper.name for wrapper in reversed(self.wrappers))])

    def unwrap(self, lines: pl.DataFrame) -> pl.DataFrame:
        for wrapper in self.wrappers:
            lines = wrapper.unwrap(lines)
        return lines

    def parse(self, lines: pl.DataFrame) -> pl.DataFrame:
        """From `line`, `file` and `written` to a row for each: FACTS, `copies`, and the `reason` if it is no hit."""
        too_long = lines["line"].str.len_bytes() > MAX_LINE_BYTES
        if too_long.any():
            lines = lines.with_columns(line=pl.when(too_long).then(pl.lit("?")).otherwise("line"))
        lines = self.unwrap(lines)
        quick, *thorough = self.format.cuts
        rows = facts.read(quick(lines), self.format, self.zones)
        if rows.height != lines.height:
            raise AssertionError(f"{self} made {rows.height} rows of {lines.height} lines")
        for cut in thorough:
            if (odd := rows["reason"].is_not_null().arg_true()).len():
                rows = overlay(rows, odd, facts.read(cut(lines[odd]), self.format, self.zones))
        rows, reason = beacons.set_apart(rows), rows["reason"]
        if (odd := reason.is_not_null().arg_true()).len():
            reason = reason.scatter(odd.filter(lines["line"].gather(odd).str.contains(_BLANK_OR_COMMENT)), NO_REQUEST)
        return rows.select(
            *(col(name) if name in rows else pl.lit(None, kind).alias(name) for name, kind in FACTS.items()),
            copies=lines.get_column("copies", default=pl.lit(None, pl.UInt32)),
            reason=pl.when(too_long).then(pl.lit(f"it is longer than {MAX_LINE_BYTES:,} bytes")).otherwise(reason),
        )

    def headers_after(self, headers: bytes, data: bytes) -> bytes:
        """The header lines in force after `data`, given those before it. They let a part of a log parse alone."""
        if self.format.unfinished:
            return self.format.unfinished(self, headers, data)
        if not self.format.headers:
            return b""
        if not (found := list(_header_lines(data))):
            return headers
        found = [*_header_lines(headers), *found]
        texts = self.unwrap(split_lines(found).to_frame().with_columns(file=0))["line"]
        last = {pattern: texts.str.contains(pattern).arg_true().max() for pattern in self.format.headers}
        return b"".join(found[n] for n in sorted(n for n in last.values() if isinstance(n, int)))


def _header_lines(data: bytes) -> Iterator[bytes]:
    """The whole lines that may be headers, inside whatever wrapper."""
    end = 0
    for at in sorted(found.start() for word in _HEADER_WORDS for found in word.finditer(data)):
        if at >= end and (end := data.find(b"\n", at) + 1 or len(data)) and data[end - 1] == ord("\n"):
            yield data[data.rfind(b"\n", 0, at) + 1 : end]
