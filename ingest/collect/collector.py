"""The step "collect": loading what is new at the sources, and making sure of the archive."""

import hashlib
import subprocess
from collections.abc import Callable, Iterator
from datetime import timedelta

from django.conf import settings
from django.utils import timezone

from ingest import locks
from ingest.batches.results import LoadResult, State
from ingest.collect import source_corrections, sources
from ingest.files import archive
from ingest.files.content import zstd
from ingest.files.store import place_at
from ingest.ledger import runs, tombstones
from ingest.ledger.runs import Recorder
from ingest.load import loader
from ingest.load.log_file import IN_NO_FORMAT, NOT_IN_GIVEN_FORMAT
from ingest.models import Installation, Run, Segment, Source, data_store

LONGEST_WAIT = timedelta(hours=1)  # after failures
BACKUP_SECONDS = 6 * 3600
SEGMENTS_AT_ONCE = 500


def collect(source_id: int, *, only_if_due: bool = False, busy: Callable[[], None] = lambda: None) -> Recorder | None:
    """Load what is new at a source, and note when to look again. `busy` is called all along.

    With `only_if_due`, return None if it isn't due, or another worker is at it.
    """
    with locks.held(locks.of_source(source_id), wait=not only_if_due) as ours:
        source = Source.objects.filter(pk=source_id).first()
        if not ours or source is None:
            return None
        if only_if_due and source.due > timezone.now():
            return None

        reached = False
        run = Run(kind=Run.Kind.COLLECT, subject=f"Collect from {source}", steps=["collect"], source=source)
        with runs.recorded(run) as record:
            record.begin("collect")
            record.errors += source_corrections.apply(source)
            with sources.files_of(source) as files:
                reached = True
                progress = record.beside("collect", lambda done, total: busy())
                result = loader.load_files(files, sources.options_of(source), progress, share=only_if_due)
            record.add(result)
            record.errors += _list_doubts(result)
        _schedule_next_look(source, run.error, reached=reached)
        return record


def _schedule_next_look(source: Source, error: str, *, reached: bool) -> None:
    """A source that can't be reached is tried again soon, and then after twice as long each time."""
    row = Source.objects.filter(pk=source.pk)
    now = timezone.now()
    interval = timedelta(minutes=source.minutes)
    if reached:
        row.update(failures=0, error=error, due=now + interval, collected=now)
        return
    wait = min(interval, timedelta(minutes=1)) * 2 ** min(source.failures, 20)
    row.update(failures=source.failures + 1, error=error, due=now + min(wait, LONGEST_WAIT))


def lend_a_hand(source_id: int, busy: Callable[[], None]) -> None:
    """Load some of the files of a source that another worker is collecting from. That one tells of any trouble."""
    source = Source.objects.filter(pk=source_id).first()
    if source is None or locks.is_free(locks.of_source(source_id)):
        return
    run = Run(kind=Run.Kind.COLLECT, subject=f"Collect from {source}, in part")
    with runs.recorded(run) as record, sources.files_of(source) as files:
        record.add(loader.load_files(files, sources.options_of(source), lambda *_: busy(), share=True))


def _list_doubts(result: LoadResult) -> list[str]:
    """List signs of a share that isn't mounted or a format that has changed, which must not look like a quiet day."""
    if not result.files:
        return ["no file there fits the pattern"]
    doubts = []
    for file in result.files:
        is_named_as_a_log = "access" in file.path.rpartition("/")[2].lower()
        if is_named_as_a_log and file.state == State.SKIPPED and file.message in (IN_NO_FORMAT, NOT_IN_GIVEN_FORMAT):
            doubts.append(f"{file.path}: {file.message}")
    return doubts


def secure(*, wait: bool = False) -> Recorder | None:
    """Read new archive files back, then copy them or run the backup command. What fails is tried again next time."""
    with locks.held(locks.Job.SECURE_ARCHIVE, wait=wait) as ours:
        if not ours:
            return None
        with runs.recorded(Run(subject="Verify and copy the archive", steps=["collect"])) as record:
            tombstones.note_missing()
            _verify(record)
            if is_copied():
                _copy(record)
        return record


def is_copied() -> bool:
    """Tell whether the archive is to have a copy. If that is another than before, no file counts as copied."""
    if not (settings.ARCHIVE_COPY or settings.BACKUP_COMMAND):
        return False
    wanted = hashlib.sha256(repr((settings.ARCHIVE_COPY, settings.BACKUP_COMMAND)).encode()).hexdigest()
    if Installation.get().copied_to != wanted:
        Segment.objects.filter(copied=True).update(copied=False)
        Installation.objects.update(copied_to=wanted)
    return True


def _verify(record: Recorder) -> None:
    for segments in _list_in_batches(verified=False):
        sound = []
        for segment in segments:
            if _is_sound(segment):
                sound.append(segment.pk)
            else:
                record.errors.append(f"{segment.key} is missing from the archive, or damaged")
        Segment.objects.filter(pk__in=sound).update(verified=True)


def _is_sound(segment: Segment) -> bool:
    try:
        data = archive.read(data_store(), segment.key)
    except (zstd.ZstdError, FileNotFoundError):
        return False
    return hashlib.sha256(data).hexdigest() == segment.sha256


def _copy(record: Recorder) -> None:
    copied = []
    for segments in _list_in_batches(verified=True, copied=False):
        for segment in segments:
            if settings.ARCHIVE_COPY:
                _copy_file(segment.key)
            copied.append(segment.pk)
    if copied and settings.BACKUP_COMMAND:
        _run_backup_command()
    record.counts["files backed up"] = Segment.objects.filter(pk__in=copied).update(copied=True)


def _copy_file(key: str) -> None:
    second_location = place_at(settings.ARCHIVE_COPY)
    data = data_store().read(key)
    second_location.write(key, [data])
    if second_location.read(key) != data:
        raise OSError(f"the copy of {key} differs from it")


def _run_backup_command() -> None:
    """Run the operator's command. Its output may hold secrets, so it goes to the worker's log and not to a page."""
    try:
        status = subprocess.call(
            settings.BACKUP_COMMAND, shell=True, stdin=subprocess.DEVNULL, stdout=2, timeout=BACKUP_SECONDS
        )
    except subprocess.TimeoutExpired:
        raise OSError(f"the backup command ran for over {BACKUP_SECONDS // 3600} hours") from None
    if status:
        raise OSError(f"the backup command ended with status {status}")


def _list_in_batches(**flags: bool) -> Iterator[list[Segment]]:
    """Yield the archived segments that have these flags, a few hundred at a time."""
    wanted = Segment.objects.filter(**flags).exclude(key="").order_by("pk")
    last = 0
    while segments := list(wanted.filter(pk__gt=last)[:SEGMENTS_AT_ONCE]):
        yield segments
        last = segments[-1].pk
