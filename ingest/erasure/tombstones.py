"""Keeping tombstones: in the archive too, and only for as long as their names are out of use."""

import hashlib
import json
import logging
from pathlib import Path

from django.conf import settings
from django.db.models import Q
from django.utils import timezone

from customers.models import Alias, Vhost
from ingest import archive
from ingest.models import Tombstone, data_store
from ingest.store import place_at

logger = logging.getLogger(__name__)


def note(key: str, *parts: bytes) -> None:
    """In the archive and its copy."""
    try:
        data_store().write(key, parts)
        if settings.ARCHIVE_COPY:
            place_at(settings.ARCHIVE_COPY).write(key, parts)
    except OSError as error:
        logger.warning("The archive lacks the tombstone %s: %s", key, error)


def note_in_archive(stones: list[Tombstone]) -> None:
    """So that they hold when the archive is all that is left."""
    for stone in stones:
        facts = {"name": stone.name, "erased": str(stone.erased), "until": stone.until and str(stone.until)}
        name = hashlib.sha256(f"{stone.name} {stone.erased}".encode()).hexdigest()
        note(f"{archive.FOLDER}/erased/{name}.v{archive.VERSION}", json.dumps(facts).encode())


def adopt_notes(folder: Path) -> None:
    notes = [json.loads(path.read_bytes()) for path in folder.rglob(f"erased/*.v{archive.VERSION}")]
    note_in_archive([Tombstone.objects.get_or_create(**facts, scrubbed=True)[0] for facts in notes])


def lift() -> None:
    """A name that staff have given to a vhost again counts from now on."""
    taken = Q(name__in=Vhost.objects.values("name")) | Q(name__in=Alias.objects.values("name"))
    stones = list(Tombstone.objects.filter(taken, until=None))
    for stone in stones:
        stone.until = timezone.now()
        stone.save()
    note_in_archive(stones)
