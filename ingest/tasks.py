"""Celery tasks. A message only says "look now": the ledger knows what there is to do."""

import logging
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from datetime import timedelta

from celery import Task, shared_task
from django.conf import settings
from django.db.models import F, Q
from django.utils import timezone
from kombu.exceptions import OperationalError

from ingest import locks
from ingest.batches.results import LoadResult
from ingest.collect import collector
from ingest.collect.feeds import feed_loader
from ingest.gaps import verdicts
from ingest.ledger import erased_files, runs
from ingest.load import loader
from ingest.models import STALE, Run, Source, Tombstone, VhostDay
from ingest.summaries import raw_lines, stale_days
from ingest.upkeep import housekeeping, retention

logger = logging.getLogger(__name__)
SECONDS_BETWEEN_CALLS = 1.5
LONGEST_STALE = timedelta(minutes=2)
REBUILDS_IN_A_ROW = 20  # without waiting for the scheduler between them
_jobs: dict[str, threading.Lock] = {}
_said: set[str] = set()  # a lasting trouble is logged once, not at every sweep


def _caller(task: Task, *arguments: object) -> Callable[..., None]:
    """Call what this returns all along. Once the work has gone on for a while, it asks idle workers to join in."""
    called = time.monotonic()

    def call(*progress: int) -> None:
        nonlocal called
        if time.monotonic() - called > SECONDS_BETWEEN_CALLS:
            called = time.monotonic()
            with suppress(OperationalError):  # of the broker
                task.apply_async(arguments, expires=SECONDS_BETWEEN_CALLS, retry=False)

    return call


@contextmanager
def _once_in_this_worker(job: str) -> Iterator[bool]:
    """Tell whether no other thread of this worker is at the job. Other workers may share it."""
    lock = _jobs.setdefault(job, threading.Lock())
    ours = lock.acquire(blocking=False)
    try:
        yield ours
    finally:
        if ours:
            lock.release()


@shared_task
def sweep() -> None:
    """Load what is new at the watched paths, check the servers' days, and rebuild the stale days that have ended."""
    with _once_in_this_worker("sweep") as ours:
        if not ours:
            return
        with runs.recorded(Run(subject="Load the watched paths")) as record:
            options = loader.Options(**settings.WATCH_OPTIONS, again=False, move=False, watched=True, source_id=None)
            call = _caller(sweep)
            record.add(
                result := loader.load(settings.WATCHED_PATHS, options, record.beside("collect", call), share=True)
            )
            _log(result)
        with runs.recorded(Run(subject="Check and summarise", steps=["check", "summarise"])) as record:
            verdicts.check()
            # While files are being loaded, a day would soon be stale again.
            ripe = Q() if locks.is_free(locks.WORKERS_LOADING) else Q(stale_since__lt=timezone.now() - LONGEST_STALE)
            record.counts["vhost-days summarised"] = _summarise(record, ~_current() & ripe, call)
        _say_once(record.errors)


@shared_task
def take_feeds() -> None:
    """It runs every few seconds, so only trouble leaves a record."""
    with runs.recorded(Run(subject="Load what servers sent")) as record:
        feed_loader.take()
    _say_once(record.errors)


@shared_task
def keep_current() -> None:
    """Today has a task of its own, so that no backlog delays it. Lines that come during a rebuild share the next."""
    with _once_in_this_worker("keep current") as ours:
        for _ in range(REBUILDS_IN_A_ROW * ours):
            if not VhostDay.objects.filter(STALE, _current()).exists():
                return
            with runs.recorded(Run(subject="Summarise today", steps=["summarise"])) as record:
                days = _summarise(record, _current(), _caller(keep_current))
            if record.errors or not days:
                _say_once(record.errors)
                return


def _current() -> Q:
    """The days that are today in some zone."""
    return Q(day__gte=(timezone.now() - timedelta(hours=12)).date())


def _summarise(record: runs.Recorder, days: Q, call: Callable[..., None]) -> int:
    done = stale_days.summarise_stale(days, record.beside("summarise", call), wait=False)
    _say_once(done.hints())
    return done.days


@shared_task
def look_at_sources() -> None:
    """Each gets a task of its own, so that one that hangs holds up no other."""
    for pk in Source.objects.filter(enabled=True, due__lte=timezone.now()).values_list("pk", flat=True):
        collect.apply_async((pk,), expires=10 * settings.SWEEP_SECONDS)


@shared_task
def collect(source_id: int) -> None:
    with _once_in_this_worker(f"source {source_id}") as ours:
        call = _caller(collect, source_id)
        if ours and (record := collector.collect(source_id, only_if_due=True, busy=call)):
            _say_once([f"{record.run}: {error}" for error in record.errors])
            verdicts.check()  # now, since a source with a short interval may be busy again at every sweep
        elif ours and not locks.is_free(locks.WORKERS_LOADING):
            collector.lend_a_hand(source_id, call)


@shared_task
def scrub() -> None:
    if Tombstone.objects.filter(scrubbed=False).exists():
        with locks.held(locks.Job.SCRUB, wait=False) as ours:
            if ours:
                with runs.recorded(Run(subject="Take erased sites out of the detail")) as record:
                    record.counts["names"] = erased_files.scrub()


@shared_task
def tidy() -> None:
    """Make sure of the archive, split customers' days that have ended, and clear away what is replaced."""
    with locks.held(locks.Job.TIDY, wait=False) as ours:
        if not ours:
            return
        with runs.recorded(Run(subject="Join small files")):
            housekeeping.compact_all()
        collector.secure()
        with runs.recorded(Run(subject="Split and tidy", steps=["split"])) as record:
            record.begin("split")
            ended = Q(day__lt=timezone.localdate() - timedelta(1), summarised=F("generation"))
            record.counts["vhost-days split"] = raw_lines.split_stale(ended & ~Q(vhost__customer=None), record.progress)
            record.counts.update(retention.prune())
            housekeeping.tidy()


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
