"""Celery tasks. A message only says "look now": the ledger knows what there is to do."""

import logging

from celery import shared_task
from django.conf import settings

from ingest import loading, locks, summaries, upkeep
from ingest.results import LoadResult

logger = logging.getLogger(__name__)
_said: set[str] = set()  # a lasting trouble is logged once, not at every sweep


@shared_task
def sweep() -> None:
    """Load what is new at the watched paths, and rebuild the stale days."""
    with locks.held("sweep", wait=False) as ours:
        if not ours:
            return
        try:
            _log(loading.load(settings.WATCHED_PATHS, loading.Options(**settings.WATCH_OPTIONS, again=False)))
        finally:
            _say_once(summaries.summarise_stale().hints())


@shared_task
def tidy() -> None:
    with locks.held("tidy", wait=False) as ours:
        if ours:
            upkeep.tidy()


def _log(result: LoadResult) -> None:
    loaded, rejected = result.total("loaded"), result.total("rejected")
    if loaded or rejected:
        logger.info("Loaded %s new lines, and rejected %s", f"{loaded:,}", f"{rejected:,}")
    remarks = [f"{file.path}: {file.state}, {file.message}" for file in result.files if file.message]
    _say_once([*remarks, *(f"Hint: {hint}" for hint in result.hints)])


def _say_once(remarks: list[str]) -> None:
    for remark in remarks:
        if remark not in _said:
            _said.add(remark)
            logger.warning("%s", remark)
