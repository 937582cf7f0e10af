"""Applying a change of labels to the days that are summarised already."""

from django.db.models import F

from ingest import locks
from ingest.days import staleness
from ingest.ledger import manifest
from ingest.models import Log, Portion, Server


def relabel(log: Log, labels: dict[str, str]) -> None:
    """Give a log these labels, and make its days stale."""
    with locks.ledger():
        log.refresh_from_db()
        log.labels = labels
        log.save(update_fields=["labels"])
        manifest.touch(log)


def reconcile() -> None:
    """Make stale the days of each server whose own labels have changed, however they were changed."""
    for server in Server.objects.exclude(labels=F("applied_labels")):
        with locks.ledger():
            logs = Log.objects.filter(server=server)
            route_ids = set[int]().union(*logs.values_list("route_ids", flat=True))
            staleness.make_days_stale(list(route_ids), Portion.objects.filter(file__log_ids__overlap=logs.values("pk")))
            Server.objects.filter(pk=server.pk).update(applied_labels=server.labels)
