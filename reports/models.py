"""Notes on charts, business figures, schedules, and the archive of reports."""

import uuid
from collections.abc import Iterable
from datetime import date
from typing import Any

from django.conf import settings
from django.contrib.postgres.fields import ArrayField
from django.core.validators import MaxValueValidator, MinValueValidator
from django.db import models
from django.db.models.signals import pre_delete, pre_save
from django.dispatch import receiver

from customers.models import Customer, User, Vhost, zone_choices
from customers.resolving import resolve
from ingest.days import staleness


def follow_merge(collector: Any, field: models.Field, rows: Iterable["Note | StoredReport"], using: str) -> None:
    """Move a deleted vhost's notes or reports to the vhost that it was merged into. This is an `on_delete` handler.

    If that vhost is another customer's, or there is none, they lose their vhost and stay with staff.
    """
    for row in rows:
        heir = None
        if row.vhost:
            heirs = Vhost.objects.filter(aliases__name=row.vhost.name, holder=row.vhost.holder)
            heir = next(iter(heirs), None)
        collector.add_field_update(field, heir, [row])


class Note(models.Model):
    """A remark pinned to a day of a vhost's chart. Everyone who may see that day sees it."""

    vhost = models.ForeignKey(Vhost, follow_merge, null=True, related_name="notes")
    day = models.DateField()
    text = models.CharField(max_length=200)
    author = models.ForeignKey(settings.AUTH_USER_MODEL, models.SET_NULL, null=True, editable=False, related_name="+")

    class Meta:
        ordering = ["day", "pk"]

    def __str__(self) -> str:
        return f"{self.day}: {self.text}"


def follow_hits(collector: Any, field: models.Field, rows: models.QuerySet["BusinessFigure"], using: str) -> None:
    """Move a deleted vhost's figures to where its hits go. This is an `on_delete` handler.

    They go to the vhost that it was merged into or, if they were another customer's, to the unassigned vhost.
    """
    for vhost in Vhost.objects.filter(pk__in=rows.values("vhost")):
        own = rows.filter(vhost=vhost)
        heir = resolve([vhost.name])[vhost.name]
        if heir == vhost:  # it was not merged, so its figures are deleted with it
            models.CASCADE(collector, field, own, using)
            continue
        if vhost.holder in (None, heir.holder):
            allowed = models.Q(day__gte=vhost.first_visible_day())
        else:
            allowed = models.Q(day__gte=date.max)  # no day
        collector.add_field_update(field, heir, own.filter(allowed))
        withheld = own.exclude(allowed)
        if withheld.exists():
            collector.add_field_update(field, staleness.unassigned(), withheld)


class BusinessFigure(models.Model):
    """One figure of a vhost's day. After a merge there may be several rows of it, which add up."""

    DIGITS = 15  # before the decimal mark
    DECIMALS = 6

    vhost = models.ForeignKey(Vhost, follow_hits, db_index=False, related_name="+")
    day = models.DateField()
    name = models.TextField()
    value = models.DecimalField(max_digits=DIGITS + DECIMALS + 3, decimal_places=DECIMALS)  # with room for sums

    class Meta:
        indexes = [models.Index(fields=["vhost", "day", "name"], name="figures_by_day")]


class Upload(models.Model):
    """A file of figures, between its preview and its confirmation."""

    id = models.UUIDField(primary_key=True, default=uuid.uuid4, editable=False)
    author = models.ForeignKey(settings.AUTH_USER_MODEL, models.CASCADE, related_name="+")
    created = models.DateTimeField(auto_now_add=True)
    name = models.TextField()
    data = models.BinaryField()


class Schedule(models.Model):
    """A report that is made, archived and mailed again for each period."""

    class Period(models.TextChoices):
        YESTERDAY = "yesterday"
        LAST_WEEK = "last week"
        LAST_MONTH = "last month"
        LAST_DAYS = "last days", "Last N days"

    class Frequency(models.TextChoices):
        DAILY = "daily"
        WEEKLY = "weekly", "Weekly, on Mondays"
        MONTHLY = "monthly", "Monthly, on the first"

    name = models.CharField(max_length=100, help_text="The subject of its mails.")
    enabled = models.BooleanField(default=True)
    customer = models.ForeignKey(
        Customer,
        models.CASCADE,
        null=True,
        blank=True,
        help_text="A vhost that leaves this customer leaves the schedule.",
    )
    vhosts = models.ManyToManyField(Vhost, blank=True, related_name="+", help_text="None for all of the customer's.")
    # The names of `vhosts`. A vhost that is merged into another drops out of that list, but its name stays an alias.
    names = ArrayField(models.TextField(), default=list, editable=False)
    period = models.CharField(max_length=16, choices=Period, default=Period.YESTERDAY)
    days = models.PositiveSmallIntegerField("N", default=30, validators=[MinValueValidator(1), MaxValueValidator(3660)])
    frequency = models.CharField(max_length=16, choices=Frequency, default=Frequency.DAILY)
    hour = models.PositiveSmallIntegerField(default=7, validators=[MaxValueValidator(23)])
    zone = models.CharField(
        max_length=64, blank=True, choices=zone_choices, help_text="Of that hour. Blank for TIME_ZONE."
    )
    wait_hours = models.FloatField(
        "deadline in hours",
        default=12,
        validators=[MinValueValidator(0), MaxValueValidator(24 * 31)],
        help_text="How long it waits for missing logs before it goes out, marked incomplete.",
    )
    sections = models.TextField(blank=True, help_text="Separated by commas. Blank for the usual ones.")
    filters = models.TextField(blank=True, help_text="One on each line, like country=DE.")
    limit = models.PositiveIntegerField("rows of each list", default=20, validators=[MinValueValidator(1)])
    formats = ArrayField(models.CharField(max_length=32))
    recipients = ArrayField(
        models.EmailField(), blank=True, default=list, help_text="Separated by commas. None to only archive it."
    )
    by_owner = models.BooleanField(default=False, editable=False)  # its customer's owners made it, and manage it
    planned_until = models.DateTimeField(auto_now_add=True)  # every due time before this has its edition already

    def __str__(self) -> str:
        return self.name


@receiver([pre_save, pre_delete], sender=settings.AUTH_USER_MODEL)
def _follow_address(instance: User, signal: object, **details: Any) -> None:
    """Replace a user's address in all schedules when it changes, and remove it when the user is deleted.

    Left behind without its login, it would pass for the address of an outsider whom staff chose to mail.
    """
    old = User.objects.filter(pk=instance.pk).values_list("email", flat=True).first()
    is_deleted = signal is not pre_save
    if not old or (old == instance.email and not is_deleted):
        return
    for schedule in Schedule.objects.filter(recipients__icontains=old):
        recipients = []
        for address in schedule.recipients:
            if address.lower() != old:
                recipients.append(address)
            elif not is_deleted:
                recipients.append(instance.email)
        schedule.recipients = recipients
        schedule.save(update_fields=["recipients"])


class Edition(models.Model):
    """A schedule's reports for one period. There is never a second, so none is mailed twice."""

    class State(models.TextChoices):
        WAITING = "waiting"  # for the period to be complete
        MAKING = "making"
        DONE = "done"

    schedule = models.ForeignKey(Schedule, models.CASCADE, related_name="editions")
    first = models.DateField()
    last = models.DateField()
    deadline = models.DateTimeField()
    state = models.CharField(max_length=16, choices=State, default=State.WAITING, db_index=True)
    token = models.UUIDField(default=uuid.uuid4)  # for its mail's Message-ID
    sent_to = ArrayField(models.TextField(), default=list)
    failures = models.PositiveSmallIntegerField(default=0)
    retry = models.DateTimeField(null=True)
    error = models.TextField(blank=True)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["schedule", "first", "last"], name="one_edition_per_period")]

    def __str__(self) -> str:
        if self.first == self.last:
            return f"{self.schedule}, {self.first}"
        return f"{self.schedule}, {self.first} to {self.last}"


class StoredReport(models.Model):
    """A report that a worker makes. This row is the only record that it is still to be made."""

    class State(models.TextChoices):
        WAITING = "waiting"
        RUNNING = "running"
        DONE = "done"
        FAILED = "failed"

    PENDING = (State.WAITING, State.RUNNING)

    id = models.UUIDField(primary_key=True, default=uuid.uuid4, editable=False)
    author = models.ForeignKey(settings.AUTH_USER_MODEL, models.SET_NULL, null=True, related_name="+")
    # A scheduled report has an edition. Everyone who may read its vhost may read it.
    edition = models.ForeignKey(Edition, models.SET_NULL, null=True, related_name="reports")
    vhost = models.ForeignKey(Vhost, follow_merge, null=True, related_name="+")
    customer = models.ForeignKey(Customer, models.SET_NULL, null=True, related_name="+")  # whose whole export it is
    made = models.DateTimeField(null=True)  # when its making began
    gaps = models.JSONField(default=list)  # those that it shows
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
        return self.state in self.PENDING
