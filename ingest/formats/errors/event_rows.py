"""From pieces of error logs to a row for each event. No Django here."""

import re
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta
from typing import Any

import polars as pl
from polars import col

from customers import names
from ingest.formats import Layout, times, wrappers
from ingest.formats.errors import descriptions, event_lines, event_sites, torn_messages
from ingest.formats.errors.event_lines import EventLines
from ingest.frames.text import printable

SCHEMA: dict[str, Any] = {
    "log": pl.UInt32,
    "line": pl.UInt32,  # its first
    "lines": pl.UInt32,  # that are not blank
    "copies": pl.UInt32,  # more than one where syslog folded them
    "open_at": pl.Int64,  # set on a log's last events, which its next piece replaces: the log's size, while they hold
    "time": pl.Datetime("us", "UTC"),
    "level": pl.String,
    "site": pl.String,  # see `event_sites`
    "group": pl.Int64,
    "pattern": pl.String,
    "text": pl.String,  # as logged, but printable
}
LONGEST_TEXT = 200_000
AHEAD = timedelta(2)  # an event that is dated later would stay on top of every list
_READ = {name: kind for name, kind in SCHEMA.items() if name not in ("log", "open_at", "time")}
_READ |= {"clock": pl.String, "zone": pl.String}
_BETWEEN_BREAKS = re.compile(r"[^\n\t]+")


@dataclass
class Parsed:
    events: pl.DataFrame  # those that were still open before this text too
    lines: int  # the new ones that are not blank


def parse(layout: Layout, headers: bytes, blocks: list[bytes], first_line: int, written: date) -> Parsed:
    """`headers` are those that `ingest.formats.errors.event_lines` describes."""
    headers = headers or b"\n"
    frame, before = event_lines.lines_in(layout, [headers, *blocks]), headers.count(b"\n")
    lines, unterminated = frame["line"].to_list(), not blocks[-1].endswith(b"\n")
    events = event_lines.events_in(lines, resumed=True)
    copies = frame["copies"].to_list() if "copies" in frame else None
    tears = torn_messages.find_tears(event_lines.measure_lines(layout, [headers, *blocks], lines))
    torn = {index for tear in tears for index in tear}
    rows = [_row(event, copies, torn, unterminated and event is events[-1]) for event in events]
    read = pl.DataFrame(rows, _READ, orient="row")
    if "wrapper_time" in frame and read["clock"].has_nulls():
        outer = frame[read["line"]].with_columns(written=written).select(wrappers.wrapper_time()).to_series()
        read = read.with_columns(clock=pl.coalesce("clock", outer))
    found = read.with_columns(time=_times(read, layout, written), line=col("line").cast(pl.Int64) + first_line - before)
    found = found.slice(1).filter(col("lines") > 0).drop("clock", "zone").with_columns(col("line").cast(pl.UInt32))
    return Parsed(found, sum(1 for line in lines[before:] if line.strip()))


def _row(event: EventLines, copies: list[int | None] | None, torn: set[int], unterminated: bool) -> list[Any]:
    head, lines = event.head, event.lines
    text = lines[0] if len(lines) == 1 else "\n".join(lines).rstrip()
    is_torn = not torn.isdisjoint(range(event.index, event.index + len(lines)))
    if is_torn or len(text) > LONGEST_TEXT:
        site = event_sites.IN_DOUBT
    else:
        site = event_sites.site_of(event, text, unterminated=unterminated)
    if len(text) > LONGEST_TEXT:
        text = f"{text[:LONGEST_TEXT]} […]"
    if not text.isprintable():
        text, site = _BETWEEN_BREAKS.sub(lambda part: printable(part[0]), text), printable(site)
    zone = head and head.fields.get("zone")
    return [
        event.index,
        len(lines) - sum(not line.strip() for line in lines) if len(lines) > 1 else int(bool(text.strip())),
        (copies and copies[event.index]) or 1,
        descriptions.level_of(head, text),
        site,
        *descriptions.group_of(head, text),
        text,
        head and head.clock(),
        zone if zone and zone in names.zones() else None,
    ]


def _times(read: pl.DataFrame, layout: Layout, written: date) -> pl.Series:
    """A line without a time has that of the event before it, else after it, else its file's."""
    now, zone = datetime.now(UTC), read["zone"].fill_null(layout.zones.given or layout.zones.default)
    last_resort = min(now, datetime.combine(written, time(23, 59, 59), UTC))
    if read["clock"].null_count() == read.height:
        return pl.repeat(last_resort, read.height, dtype=SCHEMA["time"], eager=True)
    found = times.read(read["clock"], pl.lit(zone))["time"]
    found = found.set((found > now + AHEAD).fill_null(False), None)
    return found.fill_null(strategy="forward").fill_null(strategy="backward").fill_null(last_resort)
