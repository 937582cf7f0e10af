"""The intake's addresses. They take servers' tokens alone, and answer in JSON."""

import logging
import re
from collections.abc import Callable
from dataclasses import replace
from functools import wraps
from typing import Any

from django.contrib.auth.decorators import login_not_required
from django.db import InterfaceError, OperationalError
from django.http import HttpRequest, HttpResponse, JsonResponse, QueryDict
from django.views.decorators.cache import never_cache
from django.views.decorators.csrf import csrf_exempt
from django.views.decorators.http import require_safe

from customers.parameters import UnknownParameter, refuse_unknown_parameters
from ingest.collect.feeds import inbox, tokens
from ingest.collect.feeds.inbox import BatchRefused
from ingest.gaps import quiet
from ingest.load.log_file import Options
from ingest.models import Receipt, ServerToken
from ingest.models.feeds import PLAIN
from ingest.shipper import bundle, wire

logger = logging.getLogger(__name__)
RETRY_SECONDS = 10
_LOAD_LABEL = re.compile(r"[A-Za-z0-9_.:-]{1,200}")
_PARAMETERS = ("server", "vhost", "file", "format", "zone", "load")
Answer = Callable[..., dict[str, Any]]


def _operation(method: str) -> Callable[[Answer], Callable[..., HttpResponse]]:
    def decorate(answer: Answer) -> Callable[..., HttpResponse]:
        @login_not_required
        @csrf_exempt
        @never_cache
        @wraps(answer)
        def view(request: HttpRequest, **parts: str) -> HttpResponse:
            try:
                if request.method != method:
                    raise BatchRefused(405, f"This address takes only {method}.")
                return JsonResponse(answer(request, _token_of(request), **parts))
            except BatchRefused as error:
                status, message = error.status, str(error)
            except wire.BadBatch as error:
                status, message = 413 if isinstance(error, wire.TooLarge) else 400, str(error)
            except (OperationalError, InterfaceError) as error:
                logger.warning("The intake can't store anything: %s", error)
                status, message = 503, "The portal's database does not answer. Send this again later."
            headers = {401: {"WWW-Authenticate": "Bearer"}, 405: {"Allow": method}, 503: {"Retry-After": RETRY_SECONDS}}
            return JsonResponse({"error": message}, status=status, headers=headers.get(status))

        return view

    return decorate


@_operation("POST")
def ship(request: HttpRequest, token: ServerToken) -> dict[str, Any]:
    body = _body(request)
    parts = wire.decode(body)
    if not parts:
        quiet.note_watched(wire.decode_watched(body), lambda name: inbox.origin(token, name))
    return {"offsets": inbox.receive_parts(token, parts)}


@_operation("POST")
def lines(request: HttpRequest, token: ServerToken) -> dict[str, Any]:
    data, encoding = _body(request), request.headers.get("Content-Encoding", "identity").lower()
    if encoding == "gzip" or data.startswith(b"\x1f\x8b"):
        data = wire.unpacked(data)
    elif encoding != "identity":
        raise BatchRefused(415, "Send the lines as they are, or with Content-Encoding: gzip.")
    if re.match(rb'\s*\[\s*(?:\{\s*"|")', data):
        raise BatchRefused(400, "The body is a JSON array. Send one line, or one JSON object, per line.")
    part, label = _described(request.GET, data + b"\n" * (data[-1:] not in b"\n")), request.GET.get("load", "")
    if label and not _LOAD_LABEL.fullmatch(label):
        raise BatchRefused(400, "A load label is up to 200 letters, digits and any of _ . : -")
    receipt, repeated = inbox.receive_lines(token, part, label)
    return {**_state(receipt), "repeated": repeated}


@_operation("GET")
def load(request: HttpRequest, token: ServerToken, label: str) -> dict[str, Any]:
    receipts = Receipt.objects.filter(server=inbox.origin(token, request.GET.get("server", "").replace("\0", "")))
    if not (_LOAD_LABEL.fullmatch(label) and (receipt := receipts.filter(label=label).first())):
        raise BatchRefused(404, "No lines have arrived under this label.")
    return _state(receipt)


@login_not_required
@require_safe
def shipper(request: HttpRequest) -> HttpResponse:
    """It holds no secret, and a new server has no token yet."""
    headers = {"Content-Disposition": 'attachment; filename="daybook-ship"'}
    return HttpResponse(bundle.single_file(), content_type="application/octet-stream", headers=headers)


def not_found(request: HttpRequest, exception: Exception) -> HttpResponse:
    return JsonResponse({"error": "The intake has no such address."}, status=404)


def failed(request: HttpRequest) -> HttpResponse:
    return JsonResponse({"error": "Daybook failed. The server's log says why."}, status=500)


def _token_of(request: HttpRequest) -> ServerToken:
    scheme, _, secret = request.headers.get("Authorization", "").partition(" ")
    if scheme.lower() == "bearer" and (token := tokens.bearer(secret.strip())):
        return token
    raise BatchRefused(401, "Send a server's token, as “Authorization: Bearer TOKEN”. This one is unknown or revoked.")


def _body(request: HttpRequest) -> bytes:
    """Django takes a chunked body for an empty one, and the sender would believe it stored."""
    too_large = wire.TooLarge(f"the body is over {wire.MAX_PACKED >> 20} MiB: send less at a time")
    stated = request.headers.get("Content-Length", "")
    if not (stated.isdecimal() or request.META.get("wsgi.input_terminated")):
        raise BatchRefused(411, "Send a Content-Length.")
    if int(stated or 0) > wire.MAX_PACKED:
        raise too_large
    try:
        data: bytes = (request if stated else request.META["wsgi.input"]).read(wire.MAX_PACKED + 1)
    except OSError:
        data, stated = b"", "?"
    if len(data) > wire.MAX_PACKED:
        raise too_large
    if stated not in ("", str(len(data))):
        raise BatchRefused(400, "The body is cut short.")
    return data


def _described(asked: QueryDict, data: bytes) -> wire.Part:
    labels = {name.removeprefix("label."): asked[name] for name in asked if name.startswith("label.")}
    try:
        refuse_unknown_parameters(asked, _PARAMETERS, prefix="label.")
    except UnknownParameter as error:
        raise BatchRefused(400, str(error)) from None
    server, vhost, path, format, zone, _ = (asked.get(name, "") for name in _PARAMETERS)
    part = wire.Part(server, "0" * 32, 0, b"", path or "lines", vhost, False, labels, format, zone, altered=PLAIN)  # type: ignore[arg-type]
    wire.decode(wire.encode([part]))  # the same limits
    try:
        Options(server, vhost, format, zone)
    except ValueError as error:
        raise BatchRefused(400, str(error)) from None
    return replace(part, data=data)


def _state(receipt: Receipt) -> dict[str, Any]:
    feed, state = receipt.feed, "loaded"
    if feed.ignored:
        state = "ignored"
    elif receipt.lines and feed.shipments.filter(offset=receipt.offset).exists():
        state = "held" if feed.problem else "received"
    problem = {"problem": feed.problem} if state == "held" else {}
    return {"load": receipt.given_label, "state": state, "lines": receipt.lines, **problem}
