"""Sending logs to the intake as a shipper or another agent would, and having them loaded."""

from urllib.parse import urlencode

from django.test import Client

from ingest.collect.feeds import feed_loader, tokens
from ingest.shipper import wire
from ingest.summaries import stale_days


class Sender:
    def __init__(self, server, relays_for=()):
        self.client = Client(headers={"Authorization": f"Bearer {tokens.issue(server, relays_for)}"})

    def post(self, *parts):
        return self.client.post(wire.PATH, wire.encode(parts), content_type="application/octet-stream")

    def ship(self, text, offset=0, log="a", server="", path="", **fields):
        """Returns how much of the log the portal has."""
        data = text if isinstance(text, bytes) else text.encode()
        return self.post(wire.Part(server, log * 32, offset, data, path or f"/var/log/{log}.log", **fields)).json()[
            "offsets"
        ][0]

    def lines(self, body, headers=None, **parameters):
        address = f"/intake/v1/lines?{urlencode(parameters)}"
        return self.client.post(address, body, content_type="text/plain", headers=headers)


def take():
    feed_loader.take()
    stale_days.summarise_stale()
