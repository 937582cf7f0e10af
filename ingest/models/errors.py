"""Where the events of error logs are kept, and the folders by which some are placed."""

import posixpath
import re
from typing import Any

from django.contrib.postgres.fields import ArrayField
from django.core.exceptions import ValidationError
from django.db import models
from django.db.models import Q
from django.utils import timezone

from customers.models import Vhost
from ingest.formats.errors.event_sites import DEEPEST
from ingest.models.ledger import Log


class RecentEvent(models.Model):
    """An event that is in no file yet. The fields are those of `ingest.formats.errors.event_rows.SCHEMA`."""

    log = models.ForeignKey(Log, models.CASCADE, related_name="+", db_index=False)
    line = models.BigIntegerField()
    lines = models.IntegerField()
    copies = models.IntegerField()
    open_at = models.BigIntegerField(null=True)
    time = models.DateTimeField()
    level = models.TextField()
    site = models.TextField()
    group = models.BigIntegerField()
    pattern = models.TextField()
    text = models.TextField()

    class Meta:
        constraints = [models.UniqueConstraint(fields=["log", "line"], name="one_event_per_line")]


class EventFile(models.Model):
    """The manifest of the stored events. A file that isn't listed here doesn't exist."""

    key = models.TextField()
    rows = models.IntegerField()
    first_time = models.DateTimeField()
    last_time = models.DateTimeField(db_index=True)
    log_ids = ArrayField(models.IntegerField())


class UncheckedErrorLog(models.Model):
    """A log whose stored events may be placed by a visitor's text. See `ingest.batches.event_recheck`."""

    log = models.OneToOneField(Log, models.CASCADE, primary_key=True, related_name="+")


class DocumentRoot(models.Model):
    """A folder whose files' errors are one vhost's.

    A root that is removed or changed stays without a vhost, as a record that its folder was in use.
    """

    vhost = models.ForeignKey(Vhost, models.SET_NULL, null=True, related_name="document_roots")
    first_vhost = models.BigIntegerField(editable=False)  # the id of the vhost that it was added to
    path = models.CharField(
        max_length=500, help_text="Errors about files below this folder are this vhost's, such as /var/www/shop."
    )
    since = models.DateTimeField(
        "earlier errors withheld until",
        null=True,
        blank=True,
        help_text="Set when the folder was another vhost's. Clear it to transfer the earlier errors too.",
    )

    def __str__(self) -> str:
        return self.path

    def save(self, *args: Any, **kwargs: Any) -> None:
        """Keep the rule that a vhost doesn't inherit another's errors, whoever changes the folder."""
        stored = DocumentRoot.objects.filter(pk=self.pk).first()
        if not stored or (stored.path, stored.vhost_id) != (self.path, self.vhost_id):
            if stored:
                DocumentRoot.objects.bulk_create([DocumentRoot(first_vhost=stored.first_vhost, path=stored.path)])
            self.first_vhost = self.vhost_id or 0
            if self._find_overlapping().exclude(first_vhost=self.first_vhost).exists():
                self.since = timezone.now()
        super().save(*args, **kwargs)

    def delete(self, *args: Any, **kwargs: Any) -> tuple[int, dict[str, int]]:
        """Take the root from its vhost, and keep its row."""
        return DocumentRoot.objects.filter(pk=self.pk).update(vhost=None), {}

    def clean(self) -> None:
        """Refuse a path that overlaps another vhost's: a visitor to the outer one could name any file in the inner."""
        self.path = posixpath.normpath(self.path)
        if not re.fullmatch(rf"(?:/[^/\s:]+){{1,{DEEPEST}}}", self.path) or not self.path.isprintable():
            raise ValidationError({"path": "Write a full path without spaces or colons, like /var/www/shop."})
        other = self._find_overlapping().exclude(vhost=None).exclude(vhost=self.vhost_id or 0).first()
        if other:
            raise ValidationError({"path": f"It overlaps {other}, a document root of {other.vhost}."})

    def _find_overlapping(self) -> "models.QuerySet[DocumentRoot]":
        """Find the other roots that are this folder, lie above it or lie below it."""
        outer = [self.path[: slash.start()] for slash in re.finditer("/|$", self.path)]
        return DocumentRoot.objects.filter(Q(path__in=outer) | Q(path__startswith=f"{self.path}/")).exclude(pk=self.pk)
