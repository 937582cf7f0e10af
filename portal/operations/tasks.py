"""Celery tasks. A message only says "look now"."""

from celery import shared_task
from django.contrib.sessions.backends.db import SessionStore

from customers import audit
from portal.operations import alerts, steps
from reports.archive import making


@shared_task
def take_runs() -> None:
    steps.take_runs()


@shared_task
def watch() -> None:
    making.prune()
    audit.prune()
    SessionStore.clear_expired()
    alerts.watch()
