"""Taking vhosts out of the database, and leaving their tombstones."""

from datetime import datetime

from django.core.exceptions import ValidationError
from django.db.models import Max, Q, QuerySet
from django.utils import timezone

from customers import names
from customers.models import Alias, Vhost
from ingest import locks, routing, splitting, staleness
from ingest.erasure import quotes, tombstones
from ingest.errorlogs.placing import FOLDER
from ingest.models import DailyList, DailySummary, DocumentRoot, Log, Portion, RawPiece, Route, Tombstone


def last_line(vhosts: QuerySet[Vhost]) -> datetime | None:
    """Of the logs that hold their lines, and are still in the archive."""
    routes = Route.objects.filter(vhost__in=vhosts)
    named = list(routes.values_list("name", flat=True))
    holding = Q(route_ids__overlap=routes.values("pk")) | Q(vhost__in=named) | Q(sites__overlap=named)
    logs = Log.objects.filter(holding, segments__key__gt="")
    return logs.aggregate(time=Max("last_time"))["time"]  # type: ignore[no-any-return]


def erase(vhosts: QuerySet[Vhost]) -> None:
    """Nothing of them can be read once this commits. `scrubbing.scrub` then takes them out of the shared files."""
    with locks.ledger():
        routing.reconcile()
        if shared := vhosts.filter(name__in=[names.UNASSIGNED, names.DEFAULT], holder=None).first():
            raise ValidationError(f"“{shared}” holds many sites' lines. To take some out, forget their logs.")
        vhosts = Vhost.objects.filter(pk__in=list(vhosts.values_list("pk", flat=True)))
        routes = Route.objects.filter(vhost__in=vhosts)
        route_ids, now, last = dict(routes.values_list("name", "pk")), timezone.now(), last_line(vhosts)
        own = {*route_ids, *map(str, vhosts), *map(str, Alias.objects.filter(vhost__in=vhosts))}
        folders = {f"{FOLDER}{root}/" for root in DocumentRoot.objects.filter(vhost__in=vhosts)}
        last_log = Log.objects.aggregate(pk=Max("pk"))["pk"]
        stones = Tombstone.objects.bulk_create(
            Tombstone(
                name=name,
                erased=now,
                until=now if name in folders or name == names.DEFAULT else None,  # others may use these next
                last_line=last,
                last_log=last_log,
                route_ids=[route_ids[name]] if name in route_ids else [],
            )
            for name in sorted(own | folders)
        )
        staleness.make_days_stale(list(routes.exclude(since=None).values_list("pk", flat=True)), Portion.objects.all())
        splitting.drop(RawPiece.objects.filter(vhost__in=vhosts))
        holding = Q(route_ids__overlap=list(route_ids.values())) | Q(vhost__in=own) | Q(sites__overlap=list(own))
        quotes.drop_everywhere(Log.objects.filter(holding))
        for model in (DailyList, DailySummary, Route):
            model.objects.filter(vhost__in=vhosts).delete()
        Alias.objects.filter(vhost__in=vhosts).delete()
        vhosts.delete()
        tombstones.note_in_archive(stones)
