"""The web servers, when they were in service, and how much of each day they delivered."""

from django.contrib.postgres.fields import ArrayField
from django.core.exceptions import ValidationError
from django.db import models
from django.db.models import Q

from ingest.shipper import wire


class Server(models.Model):
    name = models.CharField(max_length=100, unique=True)
    labels = models.JSONField(default=dict, blank=True, help_text='Such as {"datacenter": "US"}.')
    applied_labels = models.JSONField(default=dict, editable=False)  # those that its days were summarised with
    checked = models.DateTimeField(null=True, editable=False)  # null has all its days checked again

    class Meta:
        ordering = ["name"]

    def __str__(self) -> str:
        return self.name

    def clean(self) -> None:
        try:
            self.labels = wire.checked_labels(self.labels or {})
        except wire.BadBatch as error:
            raise ValidationError({"labels": f'Write them like {{"datacenter": "US"}}: {error}.'}) from None


class ServicePeriod(models.Model):
    """A server without any is in service from its first line on."""

    server = models.ForeignKey(Server, models.CASCADE, related_name="periods")
    start = models.DateTimeField(null=True, blank=True, help_text="Blank for its first line.")
    end = models.DateTimeField(null=True, blank=True, help_text="When it was retired. Blank while it serves.")

    class Meta:
        verbose_name, verbose_name_plural = "period in service", "periods in service"

    def __str__(self) -> str:
        return f"{self.start or 'its first line'} to {self.end or 'now'}"

    def clean(self) -> None:
        if self.start and self.end and self.end <= self.start:
            raise ValidationError({"end": "It ends before it starts."})


class EmptyLog(models.Model):
    """A log that a server opened and wrote nothing to: a sign that it was quiet."""

    server = models.ForeignKey(Server, models.CASCADE, related_name="empty_logs")
    opened = models.DateTimeField()
    seen = models.DateTimeField(auto_now=True)  # and still empty

    class Meta:
        constraints = [models.UniqueConstraint(fields=["server", "opened"], name="one_empty_log")]


class ServerDay(models.Model):
    """A day that has ended, in TIME_ZONE, on which the server was in service."""

    class State(models.TextChoices):
        COMPLETE = "complete"
        PARTIAL = "partial"
        MISSING = "missing"

    server = models.ForeignKey(Server, models.CASCADE, related_name="days", db_index=False)
    day = models.DateField()
    state = models.CharField(max_length=16, choices=State)
    # Of a gap: from the first instant that is lacking to the last, and the names served in the 30 days before.
    lacks_from = models.DateTimeField(null=True)
    lacks_until = models.DateTimeField(null=True)
    route_ids = ArrayField(models.BigIntegerField(), default=list)
    note = models.CharField(max_length=200, blank=True)  # with one, staff have accepted the gap

    class Meta:
        constraints = [models.UniqueConstraint(fields=["server", "day"], name="one_day_per_server")]
        indexes = [models.Index(fields=["day"], condition=~Q(state="complete"), name="gaps_by_day")]

    @classmethod
    def gaps(cls) -> models.QuerySet["ServerDay"]:
        return cls.objects.filter(~Q(state=cls.State.COMPLETE))
