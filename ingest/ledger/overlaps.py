"""Bringing up to date which lines count in another log. `ingest.repeats` says how that is decided.

A load marks the time that its new hits cover as uncompared. No day is summarised while any log has such a mark.
"""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import date, datetime
from typing import cast

from django.db import transaction
from django.db.models import Q, QuerySet

from customers.models import Vhost
from ingest import locks
from ingest.batches import reparse
from ingest.formats.base import ACCESS, ERROR
from ingest.models import DetailFile, Log, Overlap, Route
from ingest.repeats import repeat_records, screen
from ingest.repeats.repeat_records import LogGroup

HITS_AT_ONCE = 1_000_000  # of small groups. A larger group is compared by itself.


def are_settled() -> bool:
    return not Log.objects.uncompared().exists()


@contextmanager
def settled() -> Iterator[None]:
    """Compare all uncompared hits with those of other logs, and hold `locks.ledger` during the block.

    If the comparison needs pruned detail, it is undone, and starts over once that is parsed without the lock.
    """
    tried: set[DetailFile] = set()
    while True:
        with locks.ledger():
            needed = _compare_changed_logs() - tried
            if not needed:
                yield
                return
            transaction.set_rollback(True)
        present = reparse.restore(needed)
        tried |= needed.difference(present)  # the archive no longer has these


def settle() -> None:
    """Compare all uncompared hits with those of other logs."""
    with settled():
        pass


def _compare_changed_logs() -> set[DetailFile]:
    """Return the pruned files that the comparison had to do without."""
    missed: set[DetailFile] = set()
    changed = list(Log.objects.uncompared().order_by("first_time").defer("route_ids", "headers", "lead"))
    for kind in (ACCESS, ERROR):
        own = [log for log in changed if log.kind == kind]
        if own:
            _settle_logs(own, missed)
    if changed:
        Log.objects.uncompared().update(uncompared_from=None, uncompared_until=None)
    return missed


def reconsider_days(vhosts: QuerySet[Vhost], first: date, last: date) -> None:
    """Have the logs compared again that hold hits of these vhosts on these days."""
    routes = Route.objects.filter(vhost__in=vhosts).values("pk")
    with locks.ledger():
        logs = Log.objects.filter(route_ids__overlap=routes, first_time__date__lte=last, last_time__date__gte=first)
        logs.reconsider()


def partners_of(log_ids: set[int]) -> set[tuple[int, int]]:
    """Return the pairs in which these logs were found to share traffic."""
    pairs = Overlap.objects.filter(Q(first__in=log_ids) | Q(second__in=log_ids))
    return set(pairs.values_list("first", "second"))


def _settle_logs(changed: list[Log], missed: set[DetailFile]) -> None:
    neighbours = _Neighbours(screen.find_suspects(changed, missed))
    waiting: list[LogGroup] = []
    waiting_ids: set[int] = set()
    waiting_hits = 0
    for group in _gather_groups(changed, neighbours):
        ids, hits = {log.pk for log in group.logs}, sum(log.hits for log in group.logs)
        if waiting and (ids & waiting_ids or waiting_hits + hits > HITS_AT_ONCE):
            repeat_records.judge(waiting, missed)
            waiting, waiting_ids, waiting_hits = [], set(), 0
        waiting.append(group)
        waiting_ids |= ids
        waiting_hits += hits
    if waiting:
        repeat_records.judge(waiting, missed)


def _gather_groups(changed: list[Log], neighbours: "_Neighbours") -> Iterator[LogGroup]:
    """Yield groups that cover the whole time of each changed log that has a neighbour.

    A group holds only the logs of its own time. Logs that each overlap the next could otherwise chain for years.
    """
    neighbours.fetch({log.pk for log in changed})
    pending = {log.pk for log in changed if neighbours.has_any(log)}
    for log in changed:
        if log.pk not in pending:
            continue
        nearby = neighbours.reach({log.pk}, *_time_covered([log]))
        together = [each for each in nearby if each.pk in pending]
        start, end = _time_covered(together)
        group = LogGroup(neighbours.reach({each.pk for each in together}, start, end), start, end)
        yield group
        for each in group.logs:
            first, last = _time_covered([each])
            if start <= first and last <= end:
                pending.discard(each.pk)


def _time_covered(logs: list[Log]) -> tuple[datetime, datetime]:
    return min(cast(datetime, log.first_time) for log in logs), max(cast(datetime, log.last_time) for log in logs)


class _Neighbours:
    """The logs that each log is suspected or known to share traffic with. They are fetched as they are needed."""

    def __init__(self, suspects: set[tuple[int, int]]) -> None:
        self._of: dict[int, set[int]] = defaultdict(set)
        self._fetched: set[int] = set()
        self._logs: dict[int, Log] = {}
        self._add(suspects)

    def _add(self, pairs: set[tuple[int, int]]) -> None:
        for first, second in pairs:
            self._of[first].add(second)
            self._of[second].add(first)

    def fetch(self, log_ids: set[int]) -> None:
        """Fetch the known partners of these logs, and the rows of all that have a neighbour."""
        if log_ids <= self._fetched:
            return
        self._add(partners_of(log_ids - self._fetched))
        self._fetched |= log_ids
        rows = Log.objects.defer("route_ids", "headers", "lead")
        self._logs |= rows.in_bulk(self._of.keys() - self._logs.keys())

    def has_any(self, log: Log) -> bool:
        return log.pk in self._of

    def reach(self, log_ids: set[int], start: datetime, end: datetime) -> list[Log]:
        """Return these logs, their neighbours between two instants, the neighbours of those, and so on."""
        found, newest = set(log_ids), log_ids
        while newest:
            self.fetch(newest)
            others = {other for pk in newest for other in self._of[pk]} - found
            newest = {pk for pk in others if self._covers_any_of(self._logs[pk], start, end)}
            found |= newest
        return [self._logs[pk] for pk in sorted(found)]

    @staticmethod
    def _covers_any_of(log: Log, start: datetime, end: datetime) -> bool:
        first, last = _time_covered([log])
        return first <= end and start <= last
