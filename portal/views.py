"""What the portal adds to every page, and its pages for when it can't answer."""

import mimetypes
import sys
from pathlib import Path
from typing import Any

from django.conf import settings
from django.contrib.auth.decorators import login_not_required
from django.db import Error, InterfaceError, OperationalError, connection
from django.http import HttpRequest, HttpResponse, JsonResponse
from django.shortcuts import render
from django.template.loader import render_to_string
from django.utils.translation import gettext as _
from django.views.decorators.cache import cache_control, never_cache
from django.views.decorators.http import require_safe

from customers.guards import AccessRefused, shareable
from portal.operations import broker
from portal.setup import steps

_OWN_LOGO = Path(__file__).parent / "static/daybook/icon.svg"


def context(request: HttpRequest | None = None) -> dict[str, Any]:
    """What is callable costs only the pages that ask for it."""
    return {
        "firm": settings.FIRM_NAME,
        "sends_mail": settings.MAIL_IS_SET,
        "provider": settings.OIDC_URL and settings.OIDC_NAME,
        "broker_is_away": broker.is_away,
        "setup_is_unfinished": steps.is_unfinished,
    }


@shareable
@login_not_required
@require_safe
@cache_control(public=True, max_age=3600)
def logo(request: HttpRequest) -> HttpResponse:
    path = settings.FIRM_LOGO if settings.FIRM_LOGO and settings.FIRM_LOGO.is_file() else _OWN_LOGO
    headers = {"Content-Security-Policy": "default-src 'none'; style-src 'unsafe-inline'; sandbox"}
    return HttpResponse(path.read_bytes(), mimetypes.guess_type(path)[0] or "image/png", headers=headers)


@login_not_required
@never_cache
def health(request: HttpRequest) -> JsonResponse:
    """Whether this web server can serve reports, for which it needs only the database."""
    try:
        with connection.cursor() as cursor:
            cursor.execute("SELECT 1")
    except Error:
        return JsonResponse({"status": "the database does not answer"}, status=503)
    return JsonResponse({"status": "ok"})


def bad_request(request: HttpRequest, exception: Exception) -> HttpResponse:
    return _bare(400, _("Bad request"), _("The portal could not make sense of that request."))


def refused(request: HttpRequest, exception: Exception) -> HttpResponse:
    message = str(exception) if isinstance(exception, AccessRefused) else _("You may not do that.")
    return render(request, "error.html", {"heading": _("Not allowed"), "message": message}, status=403)


def failed(request: HttpRequest) -> HttpResponse:
    if not isinstance(sys.exception(), OperationalError | InterfaceError):
        return _bare(500, _("Something went wrong"), _("The portal could not answer. Please try again in a moment."))
    message = _("The portal’s database does not answer. Nothing is lost, and this page tries again by itself.")
    response = _bare(503, _("Back in a moment"), message)
    response["Retry-After"] = response["Refresh"] = "10"
    return response


def _bare(status: int, heading: str, message: str) -> HttpResponse:
    """It needs no session and no database."""
    page = render_to_string("error.html", {"heading": heading, "message": message, "firm": settings.FIRM_NAME})
    return HttpResponse(page, status=status, headers={"Cache-Control": "no-store"})
