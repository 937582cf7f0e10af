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
    """`ask` is called for each look, so that a vhost's new names apply."""

    def __init__(self, ask: Callable[[], ErrorQuery]) -> None:
        self._ask = ask
        self._sizes: dict[int, int] = {}
        self._firsts: dict[int, int] = {}  # each log's first line that may be part of something new
        self._told: dict[tuple[int, int], str] = {}  # the texts of the events from there on
        self.beginning, _ = self._look()

    def news(self) -> Iterator[str]:
        """New events, and the lines that earlier ones have gained."""
        told = self._told
        search, firsts = self._look()
        for event in chain.from_iterable(search.in_order(firsts)) if firsts else []:
            known = told.get(event.place[1:])
            if known is None or not f"{event.text}\n".startswith(f"{known}\n"):
                yield str(event)
            elif gained := event.text[len(known) + 1 :]:
                yield str(replace(event, text=f"…\n{gained}"))

    def _look(self) -> tuple[Search, dict[int, int]]:
        """The logs as they are now, and for those that grew, the line to read on from."""
        with snapshot():
            search = Search(self._ask())
            grown = [pk for pk, origin in search.origins.items() if origin.size != self._sizes.get(pk)]
            firsts = {pk: self._firsts.get(pk, 1) for pk in grown}
            ends = Segment.objects.filter(log__in=grown).order_by("log", "-start").distinct("log")
            for pk, headers, first, lines, cut in ends.values_list(
                "log", "log__headers", "first_line", "lines", "unterminated"
            ):
                self._firsts[pk] = first_open_line(bytes(headers), first + lines - cut)
                self._sizes[pk] = search.origins[pk].size
        if grown:
            self._told = {place: text for place, text in self._told.items() if place[0] not in firsts}
            self._told |= {event.place[1:]: event.text for event in search.still_open(set(grown))}
        return search, firsts
