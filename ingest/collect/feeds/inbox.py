"""Storing what servers send. When a function here returns, the bytes are durable."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from datetime import timedelta

from django.conf import settings
from django.db import connection, transaction
from django.db.models import Sum
from django.db.models.functions import Length
from django.utils import timezone

from ingest import formats, locks
from ingest.files.content import BLOCK_BYTES, zstd
from ingest.models import Feed, Receipt, Server, ServerToken, Shipment
from ingest.shipper import wire
from ingest.shipper.wire import Part

BATCHES_IN_FLIGHT = 50  # that an agent may send while it waits for the answer to an earlier one
SAME_LINE_WITHIN = timedelta(seconds=5)  # so soon, a batch of one repeated line is new requests
_DESCRIPTION = ("path", "vhost", "vhost_outranks", "labels", "format", "zone", "altered")


class BatchRefused(Exception):
    """Nothing of the request was stored."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


def receive_parts(token: ServerToken, parts: list[Part]) -> list[int]:
    """Store a shipper's batch, and return how many bytes of each part's log have been received."""
    servers = {name: origin(token, name) for name in {part.server for part in parts}}
    with _writing_as(*servers.values()):
        known = Feed.objects.filter(server__in=servers.values(), name__in={part.log for part in parts})
        feeds = {(feed.server_id, feed.name): feed for feed in known.defer("beginning")}
        shipments = []
        offsets = []
        for part in parts:
            server = servers[part.server]
            if (server.pk, part.log) not in feeds:
                feeds[server.pk, part.log] = _start_feed(server, part.log, part)
            feed = feeds[server.pk, part.log]
            shipments += _add_to_feed(feed, part, token)
            offsets.append(feed.received)
        _save(list(feeds.values()), shipments)
    return offsets


def receive_lines(token: ServerToken, part: Part, label: str) -> tuple[Receipt, bool]:
    """Store another agent's batch. Also says whether the batch had arrived before.

    Lines that are sent alike, in one format and on one day, make one feed. Those in no format go on with the latest.
    """
    server = origin(token, part.server)
    digest = hashlib.sha256(part.data).hexdigest()
    stream = _hash([sorted(part.labels.items()), *(getattr(part, name) for name in _DESCRIPTION if name != "labels")])
    layout = formats.detect(part.data[:BLOCK_BYTES], part.format)
    key = label or Receipt.UNLABELLED + _hash([stream, digest])
    with _writing_as(server):
        receipt = Receipt.objects.filter(server=server, label=key).first()
        if receipt and receipt.sha256 != digest:
            raise BatchRefused(409, f"Other lines were loaded as “{label}”. Give these a label of their own.")
        if receipt and (label or _is_sent_again(part.data, receipt)):
            return receipt, True

        feeds = server.feeds.defer("beginning")
        name = _hash([stream, str(layout), timezone.localdate()])
        latest = feeds.filter(stream=stream).order_by("-heard").first()
        feed = latest
        if layout:
            feed = feeds.filter(name=name).first()
        if feed is None:
            feed = _start_feed(server, name, part, stream)
        new_lines = part.data
        if latest and not label:
            new_lines = _drop_earlier_batch(part.data, latest)

        if receipt:
            receipt.delete()
        receipt = Receipt(server=server, label=key, sha256=digest, offset=feed.received)
        receipt.lines = part.data.count(b"\n")
        receipt.size = len(part.data)
        _save([feed], _add_to_feed(feed, replace(part, data=new_lines, offset=feed.received), token))
        receipt.feed = feed
        receipt.save()
    return receipt, False


def _is_sent_again(data: bytes, earlier: Receipt) -> bool:
    """Tell whether an unlabelled batch with the bytes of an earlier one is that batch, sent again.

    A client can repeat a request within a second, and an agent that posts line by line then sends the same batch
    twice, at once. An agent that lost its answer waits before it tries again.
    """
    if len(set(data.splitlines())) > 1:
        return True
    return timezone.now() - earlier.arrived > SAME_LINE_WITHIN


def _drop_earlier_batch(data: bytes, feed: Feed) -> bytes:
    """Return the lines that are new. Some agents send an unanswered batch again with later lines added to it."""
    latest = Receipt.objects.filter(feed=feed).order_by("-pk")[:BATCHES_IN_FLIGHT]
    shorter = [receipt for receipt in latest if not receipt.given_label and receipt.size < len(data)]
    checksum = hashlib.sha256()
    hashed = known = 0
    for receipt in sorted(shorter, key=lambda receipt: receipt.size):
        checksum.update(data[hashed : receipt.size])
        hashed = receipt.size
        if checksum.hexdigest() == receipt.sha256 and _is_sent_again(data[:hashed], receipt):
            known = hashed
    return data[known:]


def origin(token: ServerToken, name: str) -> Server:
    """Return the server whose lines these are: the token's own, or one that it relays for."""
    if name in ("", token.server.name):
        return token.server
    server = token.relays_for.filter(name=name).first()
    if server:
        return server
    raise BatchRefused(403, f"This token is that of {token.server}, and may not write as {name}.")


@contextmanager
def _writing_as(*servers: Server) -> Iterator[None]:
    """Open a durable transaction on these servers' feeds, unless too much of theirs is waiting already."""
    with transaction.atomic():
        with connection.cursor() as cursor:
            cursor.execute(
                """SELECT set_config('synchronous_commit', 'on', true)
                   WHERE current_setting('synchronous_commit') = 'off'"""
            )
        locks.feeds_of(server.pk for server in servers)
        waiting = Shipment.objects.filter(feed__server__in=servers, feed__problem="").values_list("feed__server__name")
        for name, size in waiting.annotate(total=Sum(Length("packed"))):
            if size > settings.INTAKE_WAITING_BYTES:
                raise BatchRefused(503, f"Too much of {name} is waiting to be loaded. Send this again later.")
        yield


def _start_feed(server: Server, name: str, part: Part, stream: str = "") -> Feed:
    """Make an unsaved feed. What staff decided for a file holds for its next rotation too."""
    feed = Feed(server=server, name=name, stream=stream)
    alike = server.feeds.filter(path=part.path, stream=stream, altered=part.altered)
    before = alike.order_by("pk").defer("beginning").last()
    if before:
        for field in (*_DESCRIPTION, "described", "ignored"):
            setattr(feed, field, getattr(before, field))
    return feed


def _add_to_feed(feed: Feed, part: Part, token: ServerToken) -> list[Shipment]:
    """Update an unsaved feed with a part, and return the shipment to store, if it brings anything new."""
    if feed.problem and _count_waiting_bytes(feed) > settings.INTAKE_WAITING_BYTES / 10:
        # After a 409, a shipper sets just this log aside. Other agents try again only after a 503.
        raise BatchRefused(503 if feed.stream else 409, f"{feed} is held, as {feed.problem}.")

    described = {name: getattr(part, name) for name in _DESCRIPTION}
    for name, value in described.items():
        if value != feed.described.get(name):  # staff's corrections stay until the sender says something new
            setattr(feed, name, value)
    feed.described = described
    feed.token = token
    feed.heard = timezone.now()

    new = wire.cut_to_new_bytes(part, feed.received)
    if not new or not new.data:
        return []
    after_gap = new.offset > feed.received
    feed.received = new.end
    if feed.ignored:
        return []
    packed = zstd.compress(new.data, 1)
    return [Shipment(feed=feed, offset=new.offset, size=len(new.data), after_gap=after_gap, packed=packed)]


def _count_waiting_bytes(feed: Feed) -> int:
    return int(feed.shipments.aggregate(total=Sum(Length("packed"), default=0))["total"])


def _save(feeds: list[Feed], shipments: list[Shipment]) -> None:
    fields = [*_DESCRIPTION, "described", "token", "heard", "received"]
    # Without their ids, one statement adds the new feeds and changes those fields of the others.
    for feed in feeds:
        feed.pk = None
        feed.beginning = b""  # it is deferred, and would be fetched only to be ignored
    Feed.objects.bulk_create(feeds, update_conflicts=True, unique_fields=["server", "name"], update_fields=fields)
    Shipment.objects.bulk_create(shipments)


def _hash(values: list[object]) -> str:
    return hashlib.sha256(repr(values).encode()).hexdigest()
