"""Celery tasks. A message only says "look now"."""

from celery import shared_task

from ingest import locks
from portal.operations import alerts, steps
from reports.archive import making


@shared_task
def take_runs() -> None:
    steps.take_runs()


@shared_task
def watch() -> None:
    with locks.held("watch", wait=False) as ours:
        if ours:
            making.prune()
            alerts.watch()
