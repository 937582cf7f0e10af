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
from ingest.load.log_file import NO_FIT
from ingest.models import Installation, Run, Segment, Source, data_store

LONGEST_WAIT = timedelta(hours=1)  # after failures
BACKUP_SECONDS = 6 * 3600
SEGMENTS_AT_ONCE = 500


def collect(source_id: int, *, only_if_due: bool = False, busy: Callable[[], None] = lambda: None) -> Recorder | None:
    """Nothing is returned if it wasn't due, or another worker is at it. `busy` is called all along."""
    with locks.held(locks.of_source(source_id), wait=not only_if_due) as ours:
        row = Source.objects.filter(pk=source_id)
        if not ours or not (source := row.first()) or (only_if_due and source.due > timezone.now()):
            return None
        reached = False
        with runs.recorded(Run(subject=f"Collect from {source}", steps=["collect"], source=source)) as record:
            record.begin("collect")
            record.errors += source_corrections.apply(source)
            with sources.files_of(source) as files:
                reached = True
                progress = record.beside("collect", lambda done, total: busy())
                result = loader.load_files(files, sources.options_of(source), progress, share=only_if_due)
            record.add(result)
            record.errors += _doubts(result)
        failures, now = 0 if reached else source.failures + 1, timezone.now()
        wait = timedelta(minutes=source.minutes)
        if failures:
            wait = min(LONGEST_WAIT, min(wait, timedelta(minutes=1)) * 2 ** min(failures - 1, 20))
        row.update(
            failures=failures, error=record.run.error, due=now + wait, collected=now if reached else source.collected
        )
        return record


def lend_a_hand(source_id: int, busy: Callable[[], None]) -> None:
    """Load some of the files of a source that another worker is collecting from. That one tells of any trouble."""
    if (source := Source.objects.filter(pk=source_id).first()) and not locks.is_free(locks.of_source(source_id)):
        with runs.recorded(Run(subject=f"Collect from {source}, in part")) as record, sources.files_of(source) as files:
            record.add(loader.load_files(files, sources.options_of(source), lambda *_: busy(), share=True))


def _doubts(result: LoadResult) -> list[str]:
    """A share that isn't mounted, or a format that has changed, must not look like a quiet day."""
    if not result.files:
        return ["no file there fits the pattern"]
    named_so = (file for file in result.files if "access" in file.path.rpartition("/")[2].lower())
    return [
        f"{file.path}: {file.message}" for file in named_so if file.state == State.SKIPPED and file.message in NO_FIT
    ]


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
    """Whether the archive is to have a copy. If it is to have another than before, no file has been copied yet."""
    if not (settings.ARCHIVE_COPY or settings.BACKUP_COMMAND):
        return False
    wanted = hashlib.sha256(repr((settings.ARCHIVE_COPY, settings.BACKUP_COMMAND)).encode()).hexdigest()
    if Installation.get().copied_to != wanted:
        Segment.objects.filter(copied=True).update(copied=False)
        Installation.objects.update(copied_to=wanted)
    return True


def _verify(record: Recorder) -> None:
    for segments in _in_batches(verified=False):
        sound = []
        for segment in segments:
            try:
                if hashlib.sha256(archive.read(data_store(), segment.key)).hexdigest() != segment.sha256:
                    raise zstd.ZstdError
                sound.append(segment.pk)
            except (zstd.ZstdError, FileNotFoundError):
                record.errors.append(f"{segment.key} is missing from the archive, or damaged")
        Segment.objects.filter(pk__in=sound).update(verified=True)


def _copy(record: Recorder) -> None:
    copied: list[int] = []
    for segments in _in_batches(verified=True, copied=False):
        for segment in segments if settings.ARCHIVE_COPY else []:
            place, data = place_at(settings.ARCHIVE_COPY), data_store().read(segment.key)
            place.write(segment.key, [data])
            if place.read(segment.key) != data:
                raise OSError(f"the copy of {segment.key} differs from it")
        copied += [segment.pk for segment in segments]
    if copied and settings.BACKUP_COMMAND:
        _run_backup_command()
    record.counts["files backed up"] = Segment.objects.filter(pk__in=copied).update(copied=True)


def _run_backup_command() -> None:
    """Its output goes to the worker's log and not to a page, as it may hold the operator's secrets."""
    try:
        status = subprocess.call(
            settings.BACKUP_COMMAND, shell=True, stdin=subprocess.DEVNULL, stdout=2, timeout=BACKUP_SECONDS
        )
    except subprocess.TimeoutExpired:
        raise OSError(f"the backup command ran for over {BACKUP_SECONDS // 3600} hours") from None
    if status:
        raise OSError(f"the backup command ended with status {status}")


def _in_batches(**flags: bool) -> Iterator[list[Segment]]:
    last = 0
    while segments := list(
        Segment.objects.filter(pk__gt=last, **flags).exclude(key="").order_by("pk")[:SEGMENTS_AT_ONCE]
    ):
        yield segments
        last = segments[-1].pk
