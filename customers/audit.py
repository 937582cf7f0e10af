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

LOGIN = AuditEntry.Kind.LOGIN
ACCESS = AuditEntry.Kind.ACCESS
EXPORT = AuditEntry.Kind.EXPORT
LONGEST = 1_000_000  # characters of an entry. An action on every vhost names them all


def record(request: HttpRequest | None, kind: str, text: str, actor: object = None) -> None:
    """Write an entry. Without a request, the actor is a command on the server."""
    if request is None:
        actor = actor or "a command"
        address = ""
    else:
        # `auth` is the person whose API token came with the request.
        actor = actor or getattr(request, "auth", None) or getattr(request, "user", "")
        address = address_of(request)
    AuditEntry.objects.create(
        kind=kind, actor=_make_printable(str(actor)[:400]), address=address, text=_make_printable(text)
    )


def address_of(request: HttpRequest) -> str:
    """Return the client's address, behind as many proxies as DAYBOOK_PROXIES says. It is blank if they hide it."""
    from allauth.account.adapter import get_adapter  # slow to import, and commands have no use for it

    with suppress(PermissionDenied, ImproperlyConfigured):
        return str(get_adapter().get_client_ip(request))
    return ""


def prune() -> None:
    """Delete the entries that are older than DAYBOOK_KEEP_AUDIT_DAYS, if that is set."""
    days = min(settings.KEEP_DAYS["audit"], 36_500)  # far more would overflow a date
    if days:
        AuditEntry.objects.filter(time__lt=timezone.now() - timedelta(days)).delete()


def downloads(get_response: Callable[[HttpRequest], HttpResponseBase]) -> Callable[[HttpRequest], HttpResponseBase]:
    """Make the middleware that writes an entry for each downloaded file and each answer of the API."""

    def recording(request: HttpRequest) -> HttpResponseBase:
        response = get_response(request)
        file_name = response.get("Content-Disposition", "").partition("filename")[2].lstrip("*=")
        by_token = isinstance(getattr(request, "auth", None), User)
        if response.status_code != 200:
            return response
        if by_token or (file_name and request.user.is_authenticated):
            record(
                request, EXPORT, f"{file_name} {request.method} {request.path} {_describe_parameters(request)}".strip()
            )
        return response

    return recording


def make_receiver(kind: str, text: str) -> Callable[..., None]:
    """Make a receiver that writes this entry, for a signal with which Django or allauth tells of logins."""

    def receiver(request: HttpRequest | None = None, user: User | None = None, **details: Any) -> None:
        actor = user or details.get("credentials", {}).get("email")  # a failed login has no user
        if actor:
            record(request, kind, text, actor)

    return receiver


def _describe_parameters(request: HttpRequest) -> str:
    # The API takes its parameters from the query, also in a POST.
    if request.method == "POST" and not hasattr(request, "auth"):
        asked = request.POST.copy()
    else:
        asked = request.GET.copy()
    asked.pop("csrfmiddlewaretoken", None)
    return unquote_plus(asked.urlencode())


def _make_printable(text: str) -> str:
    return "".join(letter if letter.isprintable() else "\ufffd" for letter in text[:LONGEST])
