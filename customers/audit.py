"""Writing the audit log."""

from collections.abc import Callable
from contextlib import suppress
from datetime import timedelta
from typing import Any
from urllib.parse import unquote_plus

from django.conf import settings
from django.core.exceptions import ImproperlyConfigured, PermissionDenied
from django.http import HttpRequest, HttpResponseBase
from django.utils import timezone

from customers.models import AuditEntry, User

LOGIN, ACCESS, EXPORT = AuditEntry.Kind.LOGIN, AuditEntry.Kind.ACCESS, AuditEntry.Kind.EXPORT
LONGEST = 1_000_000  # an action on every vhost names them all


def record(request: HttpRequest | None, kind: str, text: str, actor: object = None) -> None:
    """Without a request, it was a command on the server."""
    if request is None:
        actor = actor or "a command"
    else:
        actor = actor or getattr(request, "auth", None) or getattr(request, "user", "")
    AuditEntry.objects.create(
        kind=kind, actor=_plain(str(actor)[:400]), address=address_of(request) if request else "", text=_plain(text)
    )


def address_of(request: HttpRequest) -> str:
    """The client's, behind as many proxies as DAYBOOK_PROXIES says. Blank if they didn't tell."""
    from allauth.account.adapter import get_adapter  # slow to import, and commands have no use for it

    with suppress(PermissionDenied, ImproperlyConfigured):
        return str(get_adapter().get_client_ip(request))
    return ""


def prune() -> None:
    if days := min(settings.KEEP_DAYS["audit"], 36_500):
        AuditEntry.objects.filter(time__lt=timezone.now() - timedelta(days)).delete()


def downloads(get_response: Callable[[HttpRequest], HttpResponseBase]) -> Callable[[HttpRequest], HttpResponseBase]:
    """A middleware, so that no file and no answer of the API can leave without an entry."""

    def recording(request: HttpRequest) -> HttpResponseBase:
        response = get_response(request)
        file = response.get("Content-Disposition", "").partition("filename")[2].lstrip("*=")
        by_token = isinstance(getattr(request, "auth", None), User)
        if response.status_code == 200 and (by_token or (file and request.user.is_authenticated)):
            record(request, EXPORT, f"{file} {request.method} {request.path} {_parameters(request)}".strip())
        return response

    return recording


def on(kind: str, text: str) -> Callable[..., None]:
    """A receiver for the signals with which Django and allauth tell of logins."""

    def receiver(request: HttpRequest | None = None, user: User | None = None, **details: Any) -> None:
        if actor := user or details.get("credentials", {}).get("email"):
            record(request, kind, text, actor)

    return receiver


def _parameters(request: HttpRequest) -> str:
    asked = (request.POST if request.method == "POST" and not hasattr(request, "auth") else request.GET).copy()
    asked.pop("csrfmiddlewaretoken", None)
    return unquote_plus(asked.urlencode())


def _plain(text: str) -> str:
    return "".join(letter if letter.isprintable() else "\ufffd" for letter in text[:LONGEST])
