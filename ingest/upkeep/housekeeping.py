"""Keeping the store and the database in order: joining small files, and clearing away what is no longer needed."""

from datetime import timedelta

from django.db import transaction
from django.utils import timezone

from ingest.batches import event_recheck
from ingest.files import scratch
from ingest.models import Feed, Receipt, Run, SeenFile, Unlisted, data_store
from ingest.upkeep import compact_archive, compact_detail, move_archive, orphans

REMOVED_AT_ONCE = 1000
GRACE = timedelta(hours=24)  # far longer than any reader of an older manifest, or any uncommitted load
SEEN_FILES_KEPT = timedelta(days=400)
RUNS_KEPT = timedelta(days=35)
UNLABELLED_KEPT = timedelta(days=3)  # a live agent leaves a receipt every few seconds


def compact_all() -> None:
    """Join the small files of the detail and of the archive. Loads join those of error events as they go."""
    compact_detail.join_small_files()
    move_archive.move_from_data_folder()  # in case that was cut off, since only what has arrived can be read
    compact_archive.join_small_segments()


def tidy() -> None:
    """Clear away old files and records, and finish what an upgrade has left to do."""
    remove_unlisted()
    orphans.adopt()
    scratch.remove_abandoned()
    _delete_old_records()
    event_recheck.recheck_all()


def remove_unlisted() -> None:
    """Remove the files that have been unlisted for longer than the grace period."""
    # The rows are locked, so nobody can keep a file while it is being removed.
    due = Unlisted.objects.filter(since__lt=timezone.now() - GRACE).select_for_update().order_by("pk")
    while True:
        with transaction.atomic():
            patterns = dict(due.values_list("pk", "pattern")[:REMOVED_AT_ONCE])
            if not patterns:
                return
            data_store().remove(*patterns.values())
            Unlisted.objects.filter(pk__in=patterns).delete()


def _delete_old_records() -> None:
    now = timezone.now()
    SeenFile.objects.filter(seen__lt=now - SEEN_FILES_KEPT).delete()
    Feed.objects.filter(heard__lt=now - SEEN_FILES_KEPT, shipments=None).delete()
    Receipt.objects.filter(arrived__lt=now - RUNS_KEPT).delete()
    Receipt.objects.filter(label__startswith=Receipt.UNLABELLED, arrived__lt=now - UNLABELLED_KEPT).delete()

    latest_of_each_subject = Run.objects.order_by("subject", "-pk").distinct("subject").values("pk")
    old_runs = Run.objects.filter(state=Run.State.DONE, started__lt=now - RUNS_KEPT)
    old_runs.exclude(pk__in=latest_of_each_subject).delete()
