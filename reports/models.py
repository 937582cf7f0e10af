"""Notes on charts, and the archive of reports."""

import uuid
from collections.abc import Iterable
from typing import Any

from django.conf import settings
from django.db import models

from customers.models import Vhost


def follow_merge(collector: Any, field: models.Field, notes: Iterable["Note"], using: str) -> None:
    """A merged vhost's notes go along with its hits. Another customer's don't, and stay in the admin."""
    for note in notes:
        heirs = Vhost.objects.filter(aliases__name=note.vhost.name, holder=note.vhost.holder) if note.vhost else []
        collector.add_field_update(field, next(iter(heirs), None), [note])


class Note(models.Model):
    """Pinned to a day of a vhost's chart. All who see that day see it."""

    vhost = models.ForeignKey(Vhost, follow_merge, null=True, related_name="notes")
    day = models.DateField()
    text = models.CharField(max_length=200)
    author = models.ForeignKey(settings.AUTH_USER_MODEL, models.SET_NULL, null=True, editable=False, related_name="+")

    class Meta:
        ordering = ["day", "pk"]

    def __str__(self) -> str:
        return f"{self.day}: {self.text}"


class StoredReport(models.Model):
    """A report that a worker makes. This row is the only record that it is still to be made."""

    class State(models.TextChoices):
        WAITING = "waiting"
        RUNNING = "running"
        DONE = "done"
        FAILED = "failed"

    id = models.UUIDField(primary_key=True, default=uuid.uuid4, editable=False)
    author = models.ForeignKey(settings.AUTH_USER_MODEL, models.SET_NULL, null=True, related_name="+")
    created = models.DateTimeField(auto_now_add=True)
    # By name, not by key: deleting a vhost must not shorten the list of those that a reader needs.
    vhosts = models.JSONField(help_text="Each name, with the first day of it that the report may cover.")
    first = models.DateField()
    last = models.DateField()
    options = models.JSONField(default=dict, help_text="As `reports.query.parse` takes them.")
    format = models.CharField(max_length=32)
    state = models.CharField(max_length=16, choices=State, default=State.WAITING, db_index=True)
    attempts = models.PositiveSmallIntegerField(default=0)
    percent = models.PositiveSmallIntegerField(default=0)
    message = models.TextField(blank=True)
    key = models.TextField(blank=True)  # in the data store
    file_name = models.TextField(blank=True)
    size = models.BigIntegerField(default=0)

    class Meta:
        ordering = ["-created"]

    def __str__(self) -> str:
        return f"{self.first} to {self.last}, {self.format}"

    @property
    def is_pending(self) -> bool:
        return self.state in (self.State.WAITING, self.State.RUNNING)
