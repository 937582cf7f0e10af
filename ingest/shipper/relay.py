"""Taking in what other shippers send."""

import hmac
import json
import socket
import socketserver
import sqlite3
import ssl
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from http.server import BaseHTTPRequestHandler
from typing import Any

from . import wire
from .config import Relay, Sender
from .spool import Full, Spool, Unwanted
from .trouble import Trouble, cause, complain

CONNECTIONS = 64
BODIES = 8  # being read at once
HEADER_SECONDS = 10
BODY_SECONDS = 120


class _Refusal(Exception):
    def __init__(self, status: int, text: str) -> None:
        super().__init__(text)
        self.status = status


class Listener(socketserver.ThreadingTCPServer):
    allow_reuse_address = daemon_threads = True
    request_queue_size = 256

    def __init__(self, relay: Relay, spool: Spool, wake: Callable[[], None]) -> None:
        self.relay, self.spool, self.wake = relay, spool, wake
        self.connections, self.bodies = threading.Semaphore(CONNECTIONS), threading.Semaphore(BODIES)
        self.unpacking = threading.Lock()
        self.deadlines: dict[socket.socket, float] = {}
        self.address_family = socket.AF_INET6 if ":" in relay.host else socket.AF_INET
        self.tls = _tls(relay)
        try:
            super().__init__((relay.host, relay.port), _Handler)
        except OSError as error:
            raise Trouble(f"can't listen on {relay.host}:{relay.port}: {cause(error)}") from None

    def process_request(self, request: Any, client_address: Any) -> None:
        while not self.connections.acquire(timeout=0.5):
            self.service_actions()
        try:
            super().process_request(request, client_address)
        except BaseException:
            self.connections.release()
            raise

    def process_request_thread(self, request: Any, client_address: Any) -> None:
        try:
            if self.tls:
                request = self.tls.wrap_socket(request, server_side=True, do_handshake_on_connect=False)
            self.deadlines[request] = time.monotonic() + HEADER_SECONDS
            super().process_request_thread(request, client_address)
        except OSError:
            request.close()
        finally:
            self.deadlines.pop(request, None)
            self.connections.release()

    def service_actions(self) -> None:
        """A socket's own timeout would never end a sender that trickles."""
        for connection, deadline in list(self.deadlines.items()):
            if deadline < time.monotonic():
                with suppress(OSError):
                    socket.socket.shutdown(connection, socket.SHUT_RDWR)

    def handle_error(self, request: Any, client_address: Any) -> None:
        complain(f"a connection from {client_address[0]} failed: {cause(sys.exception() or OSError())}")


class _Handler(BaseHTTPRequestHandler):
    server: Listener
    server_version, sys_version = "daybook-ship", ""
    unread = 0

    def do_POST(self) -> None:
        try:
            self._answer(200, {"offsets": self._take()})
        except _Refusal as refusal:
            complain(f"answered {self.client_address[0]} with {refusal.status}: {refusal}")
            self._answer(refusal.status, {"error": str(refusal)})
            # To close with the body unread would reset the connection, and the answer could be lost.
            while self.unread > 0 and (data := self.rfile.read(min(self.unread, 1 << 16))):
                self.unread -= len(data)

    def send_error(self, code: int, message: str | None = None, explain: str | None = None) -> None:
        self._answer(code, {"error": f"this is a relay of Daybook, which takes only POST {wire.PATH}"})

    def log_message(self, format: str, *args: Any) -> None:
        pass

    def _take(self) -> list[int]:
        length = self.headers.get("Content-Length", "")
        size = int(length) if length.isdecimal() and len(length) < 20 else None
        self.unread = min(size or 0, 2 * wire.MAX_PACKED)
        if self.path != wire.PATH:
            raise _Refusal(404, f"a relay takes only POST {wire.PATH}")
        sender = self._sender()
        if size is None:
            raise _Refusal(411, "Content-Length is missing")
        if size > wire.MAX_PACKED:
            raise _Refusal(413, f"the body is over {wire.MAX_PACKED >> 20} MiB: send less at a time")
        self.server.deadlines[self.request] = time.monotonic() + BODY_SECONDS
        if not self.server.bodies.acquire(timeout=30):
            raise _Refusal(503, "the relay is busy")
        try:
            body, self.unread = self.rfile.read(size), 0
            with self.server.unpacking:
                return self._spool(sender, body)
        finally:
            self.server.bodies.release()

    def _sender(self) -> Sender:
        scheme, _, token = self.headers.get("Authorization", "").partition(" ")
        for sender in self.server.relay.senders:
            if hmac.compare_digest(token.strip().encode(), sender.token.encode()) and scheme.lower() == "bearer":
                return sender
        raise _Refusal(401, "this relay knows no such token")

    def _spool(self, sender: Sender, body: bytes) -> list[int]:
        try:
            parts = [replace(part, server=part.server or sender.server) for part in wire.decode(body)]
            watched = [] if parts else wire.decode_watched(body)
            watched = [replace(file, server=file.server or sender.server) for file in watched]
            servers = {part.server for part in parts} | {file.server for file in watched}
            if foreign := servers - {sender.server, *sender.others}:
                raise _Refusal(403, f"the token of {sender.server} may not write as {min(foreign)}")
            offsets = self.server.spool.take(parts)
            self.server.spool.note_watched(watched)
        except wire.BadBatch as error:
            raise _Refusal(413 if isinstance(error, wire.TooLarge) else 400, str(error)) from None
        except Unwanted as error:
            raise _Refusal(403, str(error)) from None
        except Full:
            raise _Refusal(503, "the relay's spool is full") from None
        except sqlite3.Error as error:
            raise _Refusal(503, f"the relay can't write its spool: {error}") from None
        self.server.wake()
        return offsets

    def _answer(self, status: int, content: dict[str, Any]) -> None:
        body = json.dumps(content).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        if status == 503:
            self.send_header("Retry-After", "1")
        self.end_headers()
        self.wfile.write(body)


def _tls(relay: Relay) -> ssl.SSLContext | None:
    if not relay.certificate:
        return None
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    try:
        context.load_cert_chain(relay.certificate, relay.key, password="")
    except OSError as error:
        raise Trouble(f"can't use the certificate {relay.certificate} and its key: {cause(error)}") from None
    return context
