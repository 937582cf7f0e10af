"""Sending a batch to a portal or a relay."""

import http.client
import json
import ssl
from contextlib import closing, suppress
from urllib.parse import urlsplit

from . import wire
from .config import Destination
from .trouble import Down, Oversize, ReceiverObjects, Trouble, cause

CONNECT_SECONDS = 10
ANSWER_SECONDS = 120


class Poster:
    def __init__(self, destination: Destination) -> None:
        self.token, self.url = destination.token, urlsplit(destination.to)
        try:
            self.tls = ssl.create_default_context(cafile=destination.ca_file) if self.url.scheme == "https" else None
        except OSError as error:
            raise Trouble(f"can't use the CA file {destination.ca_file}: {cause(error)}") from None

    def take(self, parts: list[wire.Part]) -> list[int]:
        return self._send(parts, [])

    def vouch(self, files: list[wire.Watched]) -> None:
        """Tell the receiver that it has all that these files hold."""
        for start in range(0, len(files), wire.MAX_PARTS):
            self._send([], files[start : start + wire.MAX_PARTS])

    def _send(self, parts: list[wire.Part], watched: list[wire.Watched]) -> list[int]:
        token = self.token.read()
        try:
            response, body = self._post(wire.encode(parts, watched), token)
        except (OSError, http.client.HTTPException) as error:
            raise Down(cause(error).replace(token, "…")[:300]) from None
        try:
            answer = dict(json.loads(body))
        except (ValueError, TypeError, RecursionError):
            answer = {}
        if response.status == 200:
            offsets = answer.get("offsets")
            if isinstance(offsets, list) and len(offsets) == len(parts) and all(map(_is_offset, offsets)):
                return offsets
            raise Down("its answer is not that of a portal or a relay: check the address")
        text = f"{response.status} {answer.get('error') or response.reason}".replace(token, "…")[:300]
        if response.status in (400, 403, 409, 413):
            raise (Oversize if response.status == 413 else ReceiverObjects)(text)
        if 300 <= response.status < 400:
            text += ": redirects are not followed, so give the final address"
        wait = response.getheader("Retry-After", "")
        raise Down(text, int(wait[:6]) if wait.isdecimal() else 0)

    def _post(self, body: bytes, token: str) -> tuple[http.client.HTTPResponse, bytes]:
        if self.tls:
            connection: http.client.HTTPConnection = http.client.HTTPSConnection(
                self.url.netloc, timeout=CONNECT_SECONDS, context=self.tls
            )
        else:
            connection = http.client.HTTPConnection(self.url.netloc, timeout=CONNECT_SECONDS)
        headers = {"Authorization": f"Bearer {token}", "Content-Type": "application/gzip", "User-Agent": "daybook-ship"}
        with closing(connection):
            connection.connect()
            connection.sock.settimeout(ANSWER_SECONDS)
            with suppress(ConnectionError, ssl.SSLEOFError):  # a receiver may answer and hang up without reading it all
                connection.request("POST", self.url.path + wire.PATH, body, headers)
            with connection.getresponse() as response:
                return response, response.read(1 << 20)


def _is_offset(value: object) -> bool:
    return type(value) is int and 0 <= value <= wire.MAX_OFFSET
