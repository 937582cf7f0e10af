"""The record of work that was asked for or done."""

from datetime import timedelta

from django.contrib.postgres.fields import ArrayField
from django.db import models
from django.utils import timezone

from ingest.models.sources import Source


class Run(models.Model):
    """One piece of work, with how far it has come and how it ended."""

    class Kind(models.TextChoices):
        ORDERED = "ordered"  # steps that somebody asked for, with `daybook run` or in the admin
        INGEST = "ingest"  # the command `daybook ingest`
        COLLECT = "collect"  # a look at one source
        ROUTINE = "routine"  # any other work, which a worker does again by itself

    class State(models.TextChoices):
        WAITING = "waiting"
        RUNNING = "running"
        DONE = "done"
        FAILED = "failed"

    kind = models.CharField(max_length=16, choices=Kind, default=Kind.ROUTINE, db_default=Kind.ROUTINE)
    subject = models.TextField()  # a later run of the same subject that ends well puts an earlier failure right
    steps = ArrayField(models.CharField(max_length=16), default=list)  # none if no worker can repeat it
    source = models.ForeignKey(Source, models.SET_NULL, null=True, related_name="+")  # the only one to collect from
    # The days that its steps are limited to.
    first = models.DateField(null=True)
    last = models.DateField(null=True)
    state = models.CharField(max_length=16, choices=State, default=State.WAITING, db_index=True)
    attempts = models.PositiveSmallIntegerField(default=0)
    doing = models.CharField(max_length=16, blank=True)  # the present step
    percent = models.PositiveSmallIntegerField(default=0)
    counts = models.JSONField(default=dict)
    error = models.TextField(blank=True)
    started = models.DateTimeField(default=timezone.now, db_index=True)
    ended = models.DateTimeField(null=True)

    class Meta:
        ordering = ["-pk"]

    def __str__(self) -> str:
        return self.subject

    @property
    def duration(self) -> timedelta:
        return (self.ended or timezone.now()) - self.started
