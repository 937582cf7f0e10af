"""Making sure of the archive: new files are read back, and then copied to a second location or backed up."""

import hashlib
import subprocess
from collections.abc import Iterator

from django.conf import settings

from ingest import locks
from ingest.files import archive
from ingest.files.content import zstd
from ingest.files.store import place_at
from ingest.ledger import runs, tombstones
from ingest.ledger.runs import Recorder
from ingest.models import Installation, Run, Segment, data_store

BACKUP_SECONDS = 6 * 3600
SEGMENTS_AT_ONCE = 500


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
