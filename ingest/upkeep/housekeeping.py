"""Keeping the store in order: joining small detail files, and removing files that the ledger doesn't list."""

import uuid
from collections import Counter, defaultdict
from datetime import date, timedelta

from django.db import transaction
from django.utils import timezone

from ingest import locks
from ingest.batches import event_recheck, reparse
from ingest.files import detail, scratch
from ingest.models import DetailFile, Feed, Portion, Receipt, Run, SeenFile, Unlisted, data_store
from ingest.upkeep import compact_archive, orphans

SMALL_ROWS, SMALL_BYTES = 10_000, 3 << 20
FEWEST_TO_JOIN, MOST_TO_JOIN = 16, 64
REMOVED_AT_ONCE = 1000
GRACE = timedelta(hours=24)  # far longer than any reader of an older manifest, or any uncommitted load
SEEN_FILES_KEPT, RUNS_KEPT = timedelta(days=400), timedelta(days=35)
UNLABELLED_KEPT = timedelta(days=3)  # a live agent leaves a receipt every few seconds


def compact_all() -> None:
    while compact():
        pass
    compact_archive.join_small_segments()


def tidy() -> None:
    remove_unlisted()
    reparse.remove_unfinished()
    orphans.adopt()
    scratch.remove_abandoned()
    SeenFile.objects.filter(seen__lt=timezone.now() - SEEN_FILES_KEPT).delete()
    Feed.objects.filter(heard__lt=timezone.now() - SEEN_FILES_KEPT, shipments=None).delete()
    Receipt.objects.filter(arrived__lt=timezone.now() - RUNS_KEPT).delete()
    unlabelled = Receipt.objects.filter(label__startswith=Receipt.UNLABELLED)
    unlabelled.filter(arrived__lt=timezone.now() - UNLABELLED_KEPT).delete()
    Run.objects.filter(state=Run.State.DONE, started__lt=timezone.now() - RUNS_KEPT).exclude(
        pk__in=Run.objects.order_by("subject", "-pk").distinct("subject").values("pk")
    ).delete()
    event_recheck.recheck_all()


def compact() -> bool:
    """Join some small files, as a log that is read every few seconds leaves. No summary changes."""
    small = list(
        DetailFile.objects.filter(rows__lt=SMALL_ROWS, text_bytes__lt=SMALL_BYTES, spans__isnull=True).order_by("pk")[
            :MOST_TO_JOIN
        ]
    )
    if len(small) < FEWEST_TO_JOIN:
        return False
    hits = detail.scan(data_store(), [file.key for file in small]).collect()
    key = detail.key_of(uuid.uuid4().hex)
    Unlisted.add(key)
    detail.write(data_store(), key, hits)
    with locks.ledger():
        old = DetailFile.objects.filter(pk__in=[f.pk for f in small], key__in=[f.key for f in small])
        if old.count() != len(small):
            return False
        text_bytes = sum(file.text_bytes for file in small)
        joined = DetailFile.objects.create(key=key, text_bytes=text_bytes, **detail.describe(hits))
        rows: dict[date, Counter[int]] = defaultdict(Counter)
        for portion in Portion.objects.filter(file__in=old):
            rows[portion.day].update(dict(zip(portion.route_ids, portion.rows, strict=True)))
        Portion.objects.bulk_create(
            Portion(file=joined, day=day, route_ids=list(counts), rows=list(counts.values()))
            for day, counts in rows.items()
        )
        old.delete()
        Unlisted.keep(key)
        Unlisted.add(*(file.key for file in small))
    return True


def remove_unlisted() -> None:
    due = Unlisted.objects.filter(since__lt=timezone.now() - GRACE).select_for_update().order_by("pk")
    while True:
        with transaction.atomic():
            if not (patterns := dict(due.values_list("pk", "pattern")[:REMOVED_AT_ONCE])):
                return
            data_store().remove(*patterns.values())
            Unlisted.objects.filter(pk__in=patterns).delete()
