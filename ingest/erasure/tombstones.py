"""Keeping tombstones: in the archive too, and only for as long as their names are out of use."""

import hashlib
import json
import logging
from collections.abc import Iterable
from pathlib import Path

from django.conf import settings
from django.db.models import Q
from django.utils import timezone

from customers.models import Alias, Vhost
from ingest import archive
from ingest.models import Log, Tombstone, data_store
from ingest.store import Place, Store, place_at

logger = logging.getLogger(__name__)


def note(notes: dict[str, bytes]) -> None:
    """In the archive and its copy. What fails is left to `note_missing`."""
    try:
        for place in _places():
            for key, text in notes.items():
                place.write(key, [text])
    except OSError as error:
        logger.warning("The archive lacks a tombstone for now: %s", error)


def note_in_archive(stones: list[Tombstone]) -> None:
    """So that they hold when the archive is all that is left."""
    note(_of_erased(stones))


def note_missing() -> None:
    notes = all_notes()
    for place in _places() if notes else []:
        for key in notes.keys() - place.keys(*(f"{archive.FOLDER}/{kind}/*" for kind in ("erased", "forgotten"))):
            place.write(key, [notes[key]])


def all_notes() -> dict[str, bytes]:
    return _of_erased(Tombstone.objects.all()) | of_forgotten(Log.objects.filter(forgotten=True).only("head"))


def of_forgotten(logs: Iterable[Log]) -> dict[str, bytes]:
    return {archive.tombstone_key(log.pk, log.head): b"" for log in logs}


def _of_erased(stones: Iterable[Tombstone]) -> dict[str, bytes]:
    notes = {}
    for stone in stones:
        facts = {"name": stone.name, "erased": str(stone.erased), "until": stone.until and str(stone.until)}
        name = hashlib.sha256(f"{stone.name} {stone.erased}".encode()).hexdigest()
        notes[f"{archive.FOLDER}/erased/{name}.v{archive.VERSION}"] = json.dumps(facts).encode()
    return notes


def _places() -> list[Store | Place]:
    return [data_store(), *([place_at(settings.ARCHIVE_COPY)] if settings.ARCHIVE_COPY else [])]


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
