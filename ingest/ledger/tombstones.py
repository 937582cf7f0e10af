"""Keeping tombstones: in the archive too, and only for as long as their names are out of use."""

import hashlib
import json
import logging
from collections.abc import Iterable
from datetime import UTC
from pathlib import Path

from django.conf import settings
from django.db.models import Q
from django.utils import timezone

from customers.models import Alias, Vhost
from ingest.files import archive
from ingest.files.store import Location, Store, place_at
from ingest.models import Log, Route, Tombstone, data_store

logger = logging.getLogger(__name__)

_KINDS_OF_NOTE = ("erased", "forgotten", "renamed")
# Of the notes. One with a `since` has a version of its own, as a reader that ignored that would erase too much.
WHOLE_VERSION, SPAN_VERSION = 1, 2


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
        for key in notes.keys() - place.keys(*(f"{archive.FOLDER}/{kind}/*" for kind in _KINDS_OF_NOTE)):
            place.write(key, [notes[key]])


def all_notes() -> dict[str, bytes]:
    forgotten = Log.objects.filter(forgotten=True).only("head")
    renamed = (
        Log.objects.filter(renamed=True).select_related("server").only("head", "vhost", "vhost_outranks", "server")
    )
    return _of_erased(Tombstone.objects.all()) | of_forgotten(forgotten) | of_renamed(renamed)


def of_renamed(logs: Iterable[Log]) -> dict[str, bytes]:
    notes = {}
    for log in logs:
        names = {"server": str(log.server or ""), "vhost": log.vhost, "vhost_outranks": log.vhost_outranks}
        notes[archive.renaming_key(log.pk, log.head)] = json.dumps(names).encode()
    return notes


def of_forgotten(logs: Iterable[Log]) -> dict[str, bytes]:
    return {archive.tombstone_key(log.pk, log.head): b"" for log in logs}


def _of_erased(stones: Iterable[Tombstone]) -> dict[str, bytes]:
    notes = {}
    for stone in stones:
        facts = {"name": stone.name, "erased": str(stone.erased), "until": stone.until and str(stone.until)}
        identity, version = f"{stone.name} {stone.erased}", WHOLE_VERSION
        if stone.since:
            facts["since"] = str(stone.since.astimezone(UTC))
            identity, version = f"{identity} {facts['since']}", SPAN_VERSION
        name = hashlib.sha256(identity.encode()).hexdigest()
        notes[f"{archive.FOLDER}/erased/{name}.v{version}"] = json.dumps(facts).encode()
    return notes


def _places() -> list[Store | Location]:
    return [data_store(), *([place_at(settings.ARCHIVE_COPY)] if settings.ARCHIVE_COPY else [])]


def adopt_notes(folder: Path) -> None:
    paths = [path for version in (WHOLE_VERSION, SPAN_VERSION) for path in folder.rglob(f"erased/*.v{version}")]
    for facts in (json.loads(path.read_bytes()) for path in paths):
        stone = Tombstone.objects.get_or_create(**{"since": None, **facts}, scrubbed=True)[0]
        stone.refresh_from_db()  # its times were given as text
        note_in_archive([stone])


def lift() -> None:
    """A name that staff have given to a vhost again counts from now on.

    If the vhost stayed, for its other customers' days, its names count again once it has a customer.
    """
    taken = Q(name__in=Vhost.objects.values("name")) | Q(name__in=Alias.objects.values("name"))
    given = Vhost.objects.exclude(customer=None)
    has_customer = Q(name__in=given.values("name")) | Q(name__in=Alias.objects.filter(vhost__in=given).values("name"))
    has_customer |= Q(name__in=Route.objects.filter(vhost__in=given).values("name"))
    stones = list(Tombstone.objects.filter(Q(taken, since=None) | Q(has_customer, since__isnull=False), until=None))
    for stone in stones:
        stone.until = timezone.now()
        stone.save()
    note_in_archive(stones)
