"""Following error logs as they grow. It goes by each log's lines, since a server's events may arrive late."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import chain

from ingest.formats.errors.event_lines import first_open_line
from ingest.models import Segment
from reports.engine.report import snapshot
from reports.errorlog.query import ErrorQuery
from reports.errorlog.search import Search


class Follower:
    """Tells what the error logs have gained since the last look.

    `ask` gives the query. It is called for each look, so that a vhost's new names apply.
    """

    def __init__(self, ask: Callable[[], ErrorQuery]) -> None:
        self._ask = ask
        self._sizes: dict[int, int] = {}  # each log's size at the last look
        self._first_open_lines: dict[int, int] = {}  # each log's first line that may be part of something new
        self._told: dict[tuple[int, int], str] = {}  # the texts of the events from there on, by log and line
        self.beginning, _ = self._look_at_logs()

    def news(self) -> Iterator[str]:
        """Yield the new events, and the lines that earlier events have gained."""
        told_before = self._told
        search, first_lines = self._look_at_logs()
        if not first_lines:
            return
        for event in chain.from_iterable(search.in_order(first_lines)):
            known = told_before.get((event.place.log, event.place.line))
            if known is None or not f"{event.text}\n".startswith(f"{known}\n"):
                yield str(event)
                continue
            gained = event.text[len(known) + 1 :]
            if gained:
                yield str(replace(event, text=f"…\n{gained}"))

    def _look_at_logs(self) -> tuple[Search, dict[int, int]]:
        """Return a search of the logs as they are now, and for each log that grew, the line to read on from."""
        with snapshot():
            search = Search(self._ask())
            grown = [log for log, origin in search.origins.items() if origin.size != self._sizes.get(log)]
            first_lines = {log: self._first_open_lines.get(log, 1) for log in grown}
            last_segments = Segment.objects.filter(log__in=grown).order_by("log", "-start").distinct("log")
            ends = last_segments.values_list("log", "log__headers", "first_line", "lines", "unterminated")
            for log, headers, first_line, lines, unterminated in ends:
                next_line = first_line + lines
                if unterminated:
                    next_line -= 1
                self._first_open_lines[log] = first_open_line(bytes(headers), next_line)
                self._sizes[log] = search.origins[log].size
        if grown:
            # This must be a new dictionary, because `news` still compares with the old one.
            self._told = {(log, line): text for (log, line), text in self._told.items() if log not in first_lines}
            for event in search.find_open_events(set(grown)):
                self._told[event.place.log, event.place.line] = event.text
        return search, first_lines
