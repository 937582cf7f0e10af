"""Keeping the record of a piece of work while it runs."""

import logging
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from django.db import InterfaceError, OperationalError, transaction
from django.utils import timezone

from ingest import locks
from ingest.batches.results import LoadResult
from ingest.files.remote import in_our_words
from ingest.frames.text import printable
from ingest.models import Run

logger = logging.getLogger(__name__)
SAVE_SECONDS = 1
ERRORS_KEPT = 10


class Recorder:
    """Work that is over at once and did nothing, as most looks at a source are, leaves no record."""

    def __init__(self, run: Run) -> None:
        self.run, self._saved = run, time.monotonic()
        self.counts: Counter[str] = Counter()
        self.errors: list[str] = []

    def begin(self, step: str) -> None:
        self.run.doing, self.run.percent = step, 0

    def progress(self, done: int, total: int) -> None:
        self.run.percent = 100 * done // max(total, 1)
        if time.monotonic() - self._saved > SAVE_SECONDS:
            self.save()

    def beside(self, step: str, other: Callable[[int, int], None]) -> Callable[[int, int], None]:
        """Begin a step whose progress is shown somewhere else too."""

        def both(done: int, total: int) -> None:
            self.progress(done, total)
            other(done, total)

        self.begin(step)
        return both

    def add(self, result: LoadResult) -> None:
        self.counts.update({f"lines {name}": result.total(name) for name in ("loaded", "rejected")})
        self.errors += [f"{file.path}: {file.message}" for file in result.failures]

    def save(self) -> None:
        is_new = self.run.pk is None
        self.run.counts, self._saved = +self.counts, time.monotonic()
        with transaction.atomic():  # or a worker might find it without its lock, and take it over
            self.run.save()
            if is_new:
                locks.acquire(locks.of_run(self.run.pk), wait=True)


@contextmanager
def recorded(run: Run, *, reraise: bool = False) -> Iterator[Recorder]:
    """An error ends the block, and fails the run. If the run is stored already, the caller holds its lock."""
    was_stored, recorder = run.pk is not None, Recorder(run)
    run.state, run.started, run.attempts = Run.State.RUNNING, timezone.now(), run.attempts + 1
    if was_stored:
        recorder.save()
    try:
        try:
            yield recorder
        except (OperationalError, InterfaceError):
            raise
        except Exception as error:
            recorder.errors.append(describe(error))
            _end(recorder, was_stored)
            if reraise:
                raise
            if not isinstance(error, OSError):
                logger.exception("%s failed", run)
        else:
            _end(recorder, was_stored)
    finally:
        if run.pk and not was_stored:
            locks.release(locks.of_run(run.pk))


def give_up(run: Run) -> None:
    """On one that was cut off. Where a worker will do its work anyway, that is no failure."""
    if run.steps or run.subject.startswith("daybook "):
        Run.objects.filter(pk=run.pk).update(state=Run.State.FAILED, ended=timezone.now(), error="It was cut off.")
    else:
        run.delete()


def describe(error: Exception) -> str:
    if not isinstance(error, OSError):
        return f"Daybook failed with {type(error).__name__}. The worker's log says more."
    return f"{error.filename}: {error.strerror}" if error.filename else str(error.strerror or in_our_words(error))


def _end(recorder: Recorder, was_stored: bool) -> None:
    run, errors = recorder.run, recorder.errors
    more = [f"and {len(errors) - ERRORS_KEPT:,} more"] * (len(errors) > ERRORS_KEPT)
    run.error = "\n".join(printable(error[:1000]) for error in [*errors[:ERRORS_KEPT], *more])
    run.state, run.ended, run.doing = Run.State.FAILED if errors else Run.State.DONE, timezone.now(), ""
    before = (
        Run.objects.filter(subject=run.subject, ended__isnull=False)
        .order_by("-ended")
        .values_list("error", flat=True)
        .first()
    )
    if was_stored or run.subject.startswith("Run ") or +recorder.counts or run.error != (before or ""):
        recorder.save()
    elif run.pk:
        Run.objects.filter(pk=run.pk).delete()
