"""Finding origins, marking their verdicts as out of date, and knowing which loads are still feeding them."""

from collections.abc import Iterable
from contextlib import AbstractContextManager
from datetime import datetime
from typing import Any

from django.db.models import F, Min, Q, QuerySet, Value
from django.db.models.functions import Least

from customers.models import Vhost
from ingest import locks
from ingest.gaps.deliveries import OriginKey, coming_from, key_of
from ingest.models import Log, Route
from ingest.models.servers import EVER, Origin


def origin_of(server_id: int | None, source_id: int | None) -> Origin:
    """Return the origin of logs with this server and source, and store it if it is new."""
    server_id, source_id = key_of(server_id, source_id)
    fields: dict[str, Any] = {"server_id": server_id, "source_id": source_id}  # Django's stubs take no None here
    origin, _ = Origin.objects.get_or_create(**fields)
    return origin


def mark_changed(origins: QuerySet[Origin], since: datetime = EVER) -> None:
    """Have the next check judge these origins again, from an instant on."""
    # Postgres' LEAST passes over a null.
    origins.update(changed_from=Least("changed_from", Value(since)), revision=F("revision") + 1)


def reconsider(logs: Iterable[Log]) -> None:
    """Have the next check judge the time of these logs again.

    Call this under the ledger's lock when logs are forgotten, and both before and after they get other names.
    """
    earliest: dict[OriginKey, datetime] = {}
    for log in logs:
        if log.covers_from:
            key = key_of(log.server_id, log.source_id)
            earliest[key] = min(log.covers_from, earliest.get(key, log.covers_from))
    for (server_id, source_id), start in earliest.items():
        origin = origin_of(server_id, source_id)
        # A gap that these logs had ended, or will end, may have begun long before them.
        before = origin.gaps.filter(Q(end=None) | Q(end__gte=start)).aggregate(time=Min("last_line"))["time"]
        mark_changed(Origin.objects.filter(pk=origin.pk), min(start, before or start))


def reconsider_routes(route_ids: list[int]) -> None:
    """Have the logs with these names judged again. Call this under the ledger's lock when they change vhosts."""
    logs = Log.objects.filter(route_ids__overlap=route_ids, covers_from__isnull=False)
    for server_id, source_id, start in logs.values_list("server", "source").annotate(Min("covers_from")).order_by():
        mark_changed(Origin.objects.filter(pk=origin_of(server_id, source_id).pk), start)


def loading_from(source_id: int | None) -> AbstractContextManager[None]:
    """Hold this while loading files. They come in no order of time, so a hole means nothing until all are in."""
    return locks.shared(locks.loading_from(source_id))


def is_loading(vhosts: list[Vhost]) -> bool:
    """Tell whether a load is still running that has brought logs of these vhosts."""
    routes = Route.objects.filter(vhost__in=vhosts).values("pk")
    for origin in Origin.objects.exclude(loads=[]):
        logs = Log.objects.filter(coming_from(origin), updated__gte=origin.judged or EVER)
        if logs.filter(route_ids__overlap=routes).exists():
            return True
    return False


class Loads:
    """The loads that are running at this moment, in any process."""

    def __init__(self) -> None:
        self._held = locks.list_held_keys()

    def holds(self, lock: str) -> bool:
        return locks.key(lock) in self._held

    def is_collecting(self, source_id: int) -> bool:
        """Tell whether a source's files are being listed or loaded."""
        return self.holds(locks.of_source(source_id)) or self.holds(locks.loading_from(source_id))
