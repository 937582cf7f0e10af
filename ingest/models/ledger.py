"""The ledger: what is loaded, and where it is kept."""

from collections.abc import Collection
from datetime import UTC, datetime, timedelta
from pathlib import Path

from django.conf import settings
from django.contrib.postgres.fields import ArrayField
from django.contrib.postgres.indexes import GinIndex
from django.db import models
from django.db.models import F, Q

from ingest.files.store import Store, place_at
from ingest.formats.base import ACCESS, ERROR
from ingest.formats.times import FIRST, LAST
from ingest.models.servers import Server
from ingest.models.sources import Source


def own_folders() -> list[Path]:
    given = (
        place for place in (settings.STORE, settings.ARCHIVE, settings.ARCHIVE_COPY) if place and "://" not in place
    )
    return [settings.DATA_FOLDER, *(Path(place).expanduser().resolve() for place in given)]


def data_store() -> Store:
    shared, archive = (place_at(setting) if setting else None for setting in (settings.STORE, settings.ARCHIVE))
    return Store(settings.DATA_FOLDER, shared, archive)


class Logs(models.QuerySet):
    def uncompared(self) -> "Logs":
        return self.filter(uncompared_from__isnull=False)

    def reconsider(self) -> None:
        """Have all hits of these logs compared with other logs again. Call this under `locks.ledger`."""
        self.update(uncompared_from=F("first_time"), uncompared_until=F("last_time"))


class Log(models.Model):
    """A run of lines, known by its content. Every copy of it, or of its beginning, is this same log."""

    id = models.AutoField(primary_key=True)
    head = models.CharField(max_length=64, db_index=True)  # see `ingest.load.known_logs.Start`
    lead = models.BinaryField()
    kind = models.CharField(max_length=16, default=ACCESS)
    format = models.TextField()
    given_format = models.TextField(blank=True)  # with the zone, what a later load that gives none goes by
    given_zone = models.CharField(max_length=64, blank=True)
    headers = models.BinaryField(default=bytes)  # the header lines in force at its end, or its open events
    forgotten = models.BooleanField(default=False, help_text="Its lines don't count, and aren't loaded again.")
    # It was forgotten, and then loaded anew as another log. It stays so that pruning and erasure reach its files.
    replaced = models.BooleanField(default=False)
    path = models.TextField("last loaded from")
    server = models.ForeignKey(Server, models.PROTECT, null=True, blank=True)
    source = models.ForeignKey(Source, models.SET_NULL, null=True, related_name="+")  # that it was collected from
    labels = models.JSONField(default=dict)  # a shipper's, which outrank its server's
    shipped = models.BooleanField(default=False)  # it began as a feed
    altered = models.CharField(max_length=64, blank=True)  # how its sender may have left out or rewritten lines
    vhost = models.CharField("vhost given", max_length=253, blank=True)
    vhost_outranks = models.BooleanField(default=False)  # it came from the path, and beats the lines' own
    lines_have_vhosts = models.BooleanField(default=False)
    named_lines = models.BigIntegerField(default=0)  # how many lines came under these names
    renamed = models.BooleanField(default=False)  # its archive files have other names than these
    # The same lines, loaded earlier for another site. Staff have yet to say whether both sites are meant.
    copy_of = models.ForeignKey("self", models.SET_NULL, null=True, related_name="copies")
    size = models.BigIntegerField("bytes", default=0)
    hits = models.BigIntegerField("requests", default=0)
    repeated = models.BigIntegerField("of which counted in another log", default=0)
    repeats_brought = models.BigIntegerField(default=0)  # how many repeats its lines made, here or in other logs
    rejected = models.BigIntegerField("rejected lines", default=0)
    first_time = models.DateTimeField("first request", null=True)
    last_time = models.DateTimeField("last request", null=True)
    # The same, without a stray line that is dated far off.
    covers_from = models.DateTimeField(null=True)
    covers_until = models.DateTimeField(null=True)
    opened = models.DateTimeField(null=True)  # the time of its first line that is a hit, or of the next
    # The hits of this time have yet to be compared with those of other logs. See `ingest.ledger.overlaps`.
    uncompared_from = models.DateTimeField(null=True)
    uncompared_until = models.DateTimeField(null=True)
    ends = ArrayField(models.BigIntegerField(), default=list)  # the last lines of the latest shorter copies
    damaged = models.BooleanField(default=False)  # its end came from a damaged file, and may be garbage
    route_ids = ArrayField(models.BigIntegerField(), default=list)
    # Of an error log: the kinds of site that its events have (`errorlogs.placing`), with all folders as one.
    sites = ArrayField(models.TextField(), default=list)
    pruned_until = models.DateTimeField(null=True)  # the segments up to here are gone from the archive, and have no key
    updated = models.DateTimeField("last grew", auto_now=True)

    objects = Logs.as_manager()

    class Meta:
        indexes = [
            models.Index(fields=["last_time"], condition=Q(rejected__gt=0), name="logs_with_rejects"),
            models.Index(fields=["last_time"], condition=Q(kind=ERROR), name="error_logs"),
            models.Index(fields=["id"], condition=Q(uncompared_from__isnull=False), name="uncompared_logs"),
            models.Index(fields=["last_time"], name="logs_by_last_time"),
            models.Index(fields=["updated"], name="logs_by_growth"),
            models.Index(fields=["server", "covers_until"], name="logs_by_server_and_end"),
        ]

    def __str__(self) -> str:
        names = [f"{kind} {name}" for kind, name in (("server", self.server), ("vhost", self.vhost)) if name]
        days = [f"{self.first_time:%F} to {self.last_time:%F}"] if self.first_time else []
        count = f"{self.hits - self.repeated:,} {'requests' if self.kind == ACCESS else 'lines of errors'}"
        return f"log {self.pk}: " + ", ".join([self.path, *names, count, *days])


class Segment(models.Model):
    """A byte range of a log, and the archive file that holds it."""

    log = models.ForeignKey(Log, models.CASCADE, related_name="segments", db_index=False)
    start = models.BigIntegerField()
    size = models.BigIntegerField()
    first_line = models.BigIntegerField()
    lines = models.IntegerField()  # blank ones too
    hits = models.IntegerField()
    rejected = models.IntegerField()
    unterminated = models.BooleanField()  # one last line without its newline, replaced if the log grows
    sha256 = models.CharField(max_length=64)
    key = models.TextField()
    verified = models.BooleanField(db_default=False)  # it was read back from the archive
    copied = models.BooleanField(db_default=False)  # the second location or the backup command has had it

    class Meta:
        constraints = [models.UniqueConstraint(fields=["log", "start"], name="one_segment_per_offset")]
        indexes = [
            models.Index(fields=["id"], condition=Q(**{flag: False}), name=f"segments_not_{flag}")
            for flag in ("verified", "copied")
        ]


class Overlap(models.Model):
    """Two logs that share traffic. When either changes, they are compared again. A log may overlap itself."""

    first = models.ForeignKey(Log, models.CASCADE, related_name="+", db_index=False)
    second = models.ForeignKey(Log, models.CASCADE, related_name="+")

    class Meta:
        constraints = [models.UniqueConstraint(fields=["first", "second"], name="one_overlap_per_pair")]


class Repeats(models.Model):
    """The lines of a log that count in another."""

    log = models.OneToOneField(Log, models.CASCADE, primary_key=True, related_name="+")
    spans = models.BinaryField()  # see `ingest.files.repeat_spans`


class RejectedLine(models.Model):
    log = models.ForeignKey(Log, models.CASCADE, related_name="rejected_lines")
    path = models.TextField("file")
    line = models.BigIntegerField()
    reason = models.TextField()
    text = models.TextField()

    def __str__(self) -> str:
        return f"{self.path}:{self.line}"


class SeenFile(models.Model):
    """How the last load of a path ended. It spares reading an untouched file, and proves nothing else."""

    id = models.CharField(primary_key=True, max_length=64)  # a hash of the path and the load's options
    path = models.TextField()
    head = models.CharField(max_length=64, blank=True, db_index=True)
    stamp = models.TextField()  # inode, size and change times; blank where the file must be read again
    state = models.CharField(max_length=16)
    message = models.TextField(blank=True)
    format = models.TextField(blank=True)
    lines = models.BigIntegerField()
    seen = models.DateTimeField(auto_now=True)

    class Meta:
        verbose_name = "file"

    def __str__(self) -> str:
        return self.path


class DetailFile(models.Model):
    """The manifest of the detail store. A file that isn't listed here doesn't exist."""

    key = models.TextField()
    rows = models.IntegerField()
    text_bytes = models.BigIntegerField()  # of the lines that its rows came from
    variety = models.FloatField(default=0)  # about how many different targets there are to a row
    log_ids = ArrayField(models.IntegerField())
    # Where these are known, they spare opening a file that has no hits of the time that is wanted.
    first_time = models.DateTimeField(null=True)
    last_time = models.DateTimeField(null=True)
    # A pruned one has no key. It can be made again from its logs' lines: each log, its first and last line, its rows.
    spans = models.JSONField(null=True)
    restored = models.DateTimeField(null=True)

    class Meta:
        indexes = [GinIndex(fields=["log_ids"], name="detail_files_by_log")]


class Portions(models.QuerySet):
    def between(self, since: datetime | None, until: datetime | None) -> "Portions":
        first = (since or FIRST).astimezone(UTC)
        last = (until or LAST).astimezone(UTC) - timedelta.resolution
        return self.filter(day__range=(first.date(), last.date()))

    def perhaps_with(self, route_ids: Collection[int]) -> "Portions":
        """Postgres compares arrays item by item with each other, so with many routes it is quicker not to ask."""
        return self.filter(route_ids__overlap=list(route_ids)) if len(route_ids) <= 100 else self


class Portion(models.Model):
    """The names that a detail file holds hits of on one UTC day, and how many of each."""

    file = models.ForeignKey(DetailFile, models.CASCADE, related_name="portions")
    day = models.DateField(db_index=True)
    route_ids = ArrayField(models.BigIntegerField())
    rows = ArrayField(models.IntegerField())

    objects = Portions.as_manager()
