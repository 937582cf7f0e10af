"""Celery tasks. A message only says "look now": the archive knows what there is to do."""

from contextlib import suppress

from celery import shared_task

from ingest import locks
from ingest.files.remote import Unreachable
from reports.archive import making
from reports.engine import monthly
from reports.schedules import editions


@shared_task
def make_reports() -> None:
    """One at a time, so that reports leave the worker free to load logs."""
    with (
        locks.held(locks.Job.MAKE_REPORTS, wait=False) as ours,
        suppress(Unreachable),
    ):  # they wait, and other runs tell of it
        while ours and making.make_next():
            pass


@shared_task
def merge_months() -> None:
    if locks.is_free(locks.Job.MERGE_MONTHS):
        monthly.merge_ended()


@shared_task
def keep_schedules() -> None:
    with locks.held(locks.Job.SCHEDULES, wait=False) as ours:
        if ours:
            editions.plan_due()
            editions.advance()
            editions.refresh()
