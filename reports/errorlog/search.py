"""Finding events: the newest, all in order, or those that are new."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from typing import Any

import polars as pl
from polars import col

from ingest.batches import event_store
from ingest.formats.errors import descriptions
from ingest.formats.errors.event_rows import SCHEMA
from ingest.frames.once import once
from ingest.models import EventFile, RecentEvent
from reports.engine import limits
from reports.engine.report import snapshot
from reports.errorlog import scope
from reports.errorlog.query import UNKNOWN_LEVEL, ErrorQuery, EventPosition
from reports.errorlog.scope import Origin

ORDER = ("time", "log", "line")
SHOWN = (*ORDER, "lines", "copies", "level", "group", "text")
FIRST_WAVE = 100_000  # events; each further wave of files is four times as large
SAMPLE = 4000
PAGE_OF_ALL = 100_000


@dataclass(frozen=True)
class FoundEvent:
    origin: Origin
    place: EventPosition
    lines: int
    copies: int
    level: str
    group: str
    text: str

    def __str__(self) -> str:
        """Each further line is marked, so that none can pose as another event, or be a spreadsheet's formula."""
        text = self.text.replace("\n", "\n  | ") + (f" [{self.copies} times]" if self.copies > 1 else "")
        return f"[{self.origin.file}] [{self.origin.server}] {text}"

    def as_dict(self) -> dict[str, Any]:
        facts = {"time": self.place.time, "level": self.level, "file": self.origin.file, "server": self.origin.server}
        return (
            facts | descriptions.details_of(self.text) | {"text": self.text, "copies": self.copies, "group": self.group}
        )


class Search:
    """One state of the store, narrowed to a query."""

    def __init__(self, query: ErrorQuery) -> None:
        self.query = query
        limits.heavy()
        with snapshot():
            self._scope = scope.of(query)
            self.origins = self._scope.origins
            files = EventFile.objects.filter(last_time__gte=query.start, first_time__lt=query.end)
            self._files = [file for file in files if not self.origins.keys().isdisjoint(file.log_ids)]
            rows = RecentEvent.objects.filter(log__in=list(self.origins), time__gte=query.start, time__lt=query.end)
            self._recent = event_store.frame_of(rows)

    def chosen(self) -> pl.Expr:
        """The filters whose other choices are offered: level, server and file."""
        query = self.query
        logs = [
            origin.id
            for origin in self.origins.values()
            if origin.server in (query.servers or [origin.server]) and origin.file in (query.files or [origin.file])
        ]
        levels = ["" if level == UNKNOWN_LEVEL else level for level in query.levels]
        return col("log").is_in(logs) & (col("level").is_in(levels) if levels else True)

    def matching(self, files: list[EventFile] | None = None) -> pl.LazyFrame:
        """The reader's events, by all filters but the `chosen`. Given files, only theirs."""
        query = self.query
        tests = [col("log").is_in(list(self.origins)), self._scope.condition]
        tests += [col("time").is_between(query.start, query.end, closed="left")]
        tests += [col("group") == query.group] if query.group is not None else []
        tests += [self._has_words] if query.words else []
        filed = event_store.scan(self._files if files is None else files).filter(*tests)
        return filed if files else pl.concat([filed, self._recent.lazy().filter(*tests)])

    @once
    def _has_words(self) -> pl.Expr:
        """Each word is looked for only in the texts that had those before it, so the rarest goes first."""
        patterns, text = [f"(?i){pl.escape_regex(word)}" for word in self.query.words], col("text")
        if patterns[1:]:
            sample = event_store.scan(self._files[-1:]).select("text").head(SAMPLE).collect()["text"]
            patterns.sort(key=lambda pattern: sample.str.contains(pattern).sum())
        for pattern in patterns:
            found = text.str.contains(pattern)
            text = pl.when(found).then("text")
        return found

    def newest(self, limit: int, before: EventPosition | None = None) -> list[FoundEvent]:
        """The newest first."""
        return self._nearest(self._files, limit, before, back=True)

    def in_order(self, firsts: dict[int, int] | None = None) -> Iterator[list[FoundEvent]]:
        """The oldest first, in bounded memory. `firsts` keeps those from a line on, in each of some logs."""
        files, only, after = self._files, pl.lit(True), None
        if firsts is not None:
            files = [file for file in files if not firsts.keys().isdisjoint(file.log_ids)]
            only = col("line") >= col("log").replace_strict(firsts, default=None, return_dtype=pl.UInt32)
            only &= col("line") >= min(firsts.values())  # which a file's statistics can answer
        while events := self._nearest(files, PAGE_OF_ALL, after, back=False, only=only):
            yield events
            if len(events) < PAGE_OF_ALL:
                return
            after = events[-1].place

    def still_open(self, logs: set[int]) -> list[FoundEvent]:
        """Those of these logs that may yet gain lines."""
        files = [file for file in self._files if not logs.isdisjoint(file.log_ids)]
        only = col("open_at").is_not_null() & col("log").is_in(list(logs))
        return self._nearest(files, PAGE_OF_ALL, None, back=True, only=only)

    def _nearest(
        self, files: list[EventFile], limit: int, edge: EventPosition | None, *, back: bool, only: pl.Expr | bool = True
    ) -> list[FoundEvent]:
        """Files are read in waves, the nearest first, until the others can't hold a nearer event."""

        def reaches(file: EventFile, time: datetime, *, back: bool) -> bool:
            return file.first_time <= time if back else file.last_time >= time

        def nearest(events: pl.LazyFrame) -> pl.LazyFrame:
            return (
                events.filter(self.chosen(), _beyond(edge, back=back), only)
                .select(SHOWN)
                .sort(ORDER, descending=back)
                .head(limit)
            )

        files = [file for file in files if not edge or reaches(file, edge.time, back=back)]
        files.sort(key=lambda file: file.last_time if back else file.first_time, reverse=not back)
        found, size = nearest(self.matching([])).collect(), FIRST_WAVE
        while files := [f for f in files if found.height < limit or reaches(f, found["time"][-1], back=not back)]:
            limits.check()
            wave = [files.pop()]
            while files and sum(file.rows for file in wave) < size:
                wave.append(files.pop())
            more = nearest(self.matching(wave)).collect(engine="streaming")
            found, size = pl.concat([found, more]).sort(ORDER, descending=back).head(limit), size * 4
        return self._events(found)

    def _events(self, rows: pl.DataFrame) -> list[FoundEvent]:
        return [
            FoundEvent(
                self.origins[log],
                EventPosition(time, log, line),
                lines,
                copies,
                level or UNKNOWN_LEVEL,
                f"{group:016x}",
                text,
            )
            for time, log, line, lines, copies, level, group, text in rows.iter_rows()
        ]


def _beyond(place: EventPosition | None, *, back: bool) -> pl.Expr:
    if place is None:
        return pl.lit(True)
    moment, position = pl.lit(place.time, SCHEMA["time"]), col("log").cast(pl.Int64) * (1 << 32) + col("line")
    edge = place.log << 32 | place.line
    if back:
        return (col("time") <= moment) & ((col("time") < moment) | (position < edge))
    return (col("time") >= moment) & ((col("time") > moment) | (position > edge))
