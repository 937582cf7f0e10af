"""What servers send to the intake, until a worker has loaded it."""

from django.contrib.postgres.indexes import HashIndex
from django.db import models
from django.utils import timezone

from ingest.models.ledger import Log
from ingest.models.servers import Server

PLAIN = "plain"  # how the lines of other agents are `altered`


class ServerToken(models.Model):
    """The right to send a server's logs. Only its hash is kept."""

    server = models.ForeignKey(Server, models.CASCADE, related_name="tokens")
    relays_for = models.ManyToManyField(
        Server, blank=True, related_name="+", help_text="For a relay: the servers whose logs it may pass on."
    )
    digest = models.CharField(max_length=64, unique=True, editable=False)
    ending = models.CharField("ends with", max_length=4, editable=False)
    created = models.DateTimeField(auto_now_add=True)

    def __str__(self) -> str:
        return f"{self.server} …{self.ending}"


class Feed(models.Model):
    """One log as a sender has it. Its offsets are the sender's: the `Log` lacks its NULs, and may be longer."""

    server = models.ForeignKey(Server, models.CASCADE, related_name="feeds", db_index=False)
    name = models.CharField(max_length=64)  # the shipper's id for it
    stream = models.CharField(max_length=64, blank=True, db_index=True)  # of plain lines: a hash of their parameters
    token = models.ForeignKey(ServerToken, models.SET_NULL, null=True, related_name="+")  # the latest to write to it
    path = models.TextField("file")
    vhost = models.CharField(max_length=255, blank=True, help_text="For the lines that name none.")
    vhost_outranks = models.BooleanField(default=False)
    labels = models.JSONField(default=dict)
    format = models.TextField(blank=True, help_text="Blank to recognise it.")
    zone = models.CharField(max_length=100, blank=True, help_text="Of times without an offset.")
    altered = models.CharField("plain lines, or a hash of its filter", max_length=64, blank=True)
    described = models.JSONField(default=dict)  # the above, as its sender last gave them
    received = models.BigIntegerField("bytes received", default=0)
    heard = models.DateTimeField("last heard from", default=timezone.now)

    log = models.ForeignKey(Log, models.SET_NULL, null=True, related_name="feeds")
    log_size = models.BigIntegerField(default=0)  # where in the log its first waiting shipment belongs
    beginning = models.BinaryField(default=bytes)  # its first lines, which tell its format
    tried = models.BigIntegerField(default=0)  # how much had been received when nothing of it could be loaded
    problem = models.TextField("held, because", blank=True)
    insisted = models.BooleanField(default=False)  # staff said to load it all the same
    ignored = models.BooleanField(default=False, help_text="Its lines are accepted and thrown away.")

    class Meta:
        constraints = [models.UniqueConstraint(fields=["server", "name"], name="one_feed_per_name")]
        indexes = [
            HashIndex(fields=["path"], name="feeds_by_path"),
            models.Index(fields=["server"], condition=~models.Q(problem=""), name="held_feeds"),
        ]

    def __str__(self) -> str:
        return f"{self.server}:{self.path}"


class Shipment(models.Model):
    """Whole lines of a feed. They wait in the database, which every web server and worker can reach."""

    feed = models.ForeignKey(Feed, models.CASCADE, related_name="shipments", db_index=False)
    offset = models.BigIntegerField()
    size = models.IntegerField()
    after_gap = models.BooleanField()  # the bytes before it never came
    packed = models.BinaryField()  # a zstd frame
    arrived = models.DateTimeField(default=timezone.now)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["feed", "offset"], name="one_shipment_per_offset")]


class Receipt(models.Model):
    """The record that a batch of plain lines has arrived, by which it is recognised if it is sent again."""

    UNLABELLED = "#"  # with a hash of the batch, this stands in for the label that its agent didn't give

    server = models.ForeignKey(Server, models.CASCADE, related_name="+", db_index=False)
    label = models.CharField(max_length=200)
    sha256 = models.CharField(max_length=64)
    lines = models.IntegerField()
    size = models.IntegerField(default=0)
    feed = models.ForeignKey(Feed, models.CASCADE, related_name="+")
    offset = models.BigIntegerField()
    arrived = models.DateTimeField(default=timezone.now, db_index=True)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["server", "label"], name="one_receipt_per_label")]

    @property
    def given_label(self) -> str | None:
        if self.label.startswith(self.UNLABELLED):
            return None
        return self.label
