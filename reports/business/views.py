"""The staff's pages: uploading and removing figures, and monthly usage."""

from dataclasses import asdict
from datetime import timedelta
from typing import Any, cast
from uuid import UUID

from django.contrib import messages
from django.core.paginator import Paginator
from django.http import HttpRequest, HttpResponse, HttpResponseBase
from django.shortcuts import get_object_or_404, redirect, render
from django.urls import path, reverse
from django.utils import timezone
from django.utils.http import urlencode
from django.views.decorators.http import require_safe

from customers.access import UnknownVhost
from customers.guards import for_staff
from customers.models import User
from reports.business import billing, days, reading, sheets, storing, usage
from reports.business.reading import Options
from reports.models import BusinessFigure, Upload
from reports.wording import units
from reports.wording.exceptions import BadQuery
from reports.wording.periods import month_start

PAGE_ROWS = 50
UPLOADS_WAIT = timedelta(days=1)


@for_staff
def figures(request: HttpRequest) -> HttpResponse:
    context: dict[str, Any] = {"search": request.GET.get("q", "").strip().lower().replace("\0", "")}
    if request.method == "POST":
        try:
            return redirect(_held(request))
        except BadQuery as error:
            context["error"] = error
    stored = storing.inventory(BusinessFigure.objects.filter(vhost__name__contains=context["search"]))
    context |= {"page": Paginator(stored, PAGE_ROWS).get_page(request.GET.get("page")), "most": sheets.MOST_BYTES}
    return _page(request, "figures", context)


def _held(request: HttpRequest) -> str:
    """Keeps the file until it is confirmed, and returns the address of its preview."""
    if not (file := request.FILES.get("file")):
        raise BadQuery("Choose a CSV or XLSX file.")
    sheets.check_size(str(file.name), file.size or 0)
    Upload.objects.filter(created__lt=timezone.now() - UPLOADS_WAIT).delete()
    upload = Upload.objects.create(author=cast(User, request.user), name=str(file.name), data=file.read())
    return f"{reverse('figures-preview', args=[upload.pk])}?{urlencode({'vhost': request.POST.get('vhost', '')})}"


@for_staff
def preview(request: HttpRequest, id: UUID) -> HttpResponse:
    """The options are in the address, so that a POST stores just what the page showed."""
    upload = get_object_or_404(Upload, pk=id, author=request.user)
    context: dict[str, Any] = {"upload": upload, "orders": days.ORDERS, "choices": reading.CHOICES}
    try:
        context["options"] = options = Options.of(request.GET)
        outcome = storing.take(upload.name, bytes(upload.data), options, preview=request.method != "POST")
    except BadQuery as error:
        return _page(request, "preview", context | {"error": error})
    if not outcome.stored:
        return _page(request, "preview", context | asdict(outcome))
    messages.info(request, f"{upload.name} is stored: {outcome.in_words()}.")
    upload.delete()
    return redirect("figures")


@for_staff
def remove(request: HttpRequest) -> HttpResponse:
    asked = {name: request.GET.get(name, "") for name in ("vhost", "figure", "from", "to")}
    try:
        rows = storing.selected(cast(User, request.user), *asked.values())
    except (BadQuery, UnknownVhost) as error:
        return _page(request, "remove", {"asked": asked, "error": error})
    if request.method != "POST":
        return _page(request, "remove", {"asked": asked, "rows": storing.inventory(rows)})
    messages.info(request, f"Values removed from {asked['vhost']}: {rows.delete()[0]:,}.")
    return redirect("figures")


@for_staff
@require_safe
def monthly_usage(request: HttpRequest) -> HttpResponseBase:
    search = request.GET.get("q", "")
    try:
        first = usage.parse_month(request.GET.get("month", ""))
        format = billing.format_named(request.GET["format"]) if "format" in request.GET else ""
    except BadQuery as error:
        return _page(request, "usage", {"error": error})
    accounts = usage.accounts_in(first, search)
    if format:
        return billing.response(usage.of(first, accounts), format)
    page = Paginator(accounts, PAGE_ROWS).get_page(request.GET.get("page"))
    found = usage.of(first, list(page))
    context = {
        "month": first,
        "earlier": month_start(first, -1),
        "later": month_start(first, 1) if month_start(first, 1) <= timezone.localdate() else None,
        "search": search,
        "page": page,
        "rows": [row | {"p95": units.bit_rate(row["p95_bits_per_second"])} for row in found.rows],
        "cautions": found.notes[:-1],
        "basis": usage.BASIS,
    }
    return _page(request, "usage", context)


def _page(request: HttpRequest, name: str, context: dict[str, Any]) -> HttpResponse:
    return render(request, f"business/{name}.html", context, status=400 if "error" in context else 200)


urlpatterns = [
    path("figures", figures, name="figures"),
    path("figures/remove", remove, name="figures-remove"),
    path("figures/<uuid:id>", preview, name="figures-preview"),
    path("usage", monthly_usage, name="usage"),
]
