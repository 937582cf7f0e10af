"""The staff's pages on customers and on the audit log. Neither needs the admin."""

from typing import cast

from django.core.paginator import Paginator
from django.db.models import Count, Q
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_POST, require_safe

from customers import audit, guards
from customers.models import AuditEntry, Customer, User

PAGE_ROWS = 50


@never_cache
@require_safe
def customers(request: HttpRequest) -> HttpResponse:
    """For an owner: their teams."""
    is_staff, managed = guards.reader_of(request).sees_all_reports, guards.managed_by(request)
    if not is_staff and len(own := managed[:2]) < 2:
        return redirect("team", get_object_or_404(managed).pk) if own else redirect("dashboard")
    found, search = Customer.objects.all() if is_staff else managed, _search(request)
    if search:
        fits = Q(name__icontains=search) | Q(vhosts__name__icontains=search)
        found = found.filter(pk__in=Customer.objects.filter(fits))
    page = Paginator(found.annotate(sites=Count("vhosts")).order_by("name"), PAGE_ROWS).get_page(
        request.GET.get("page")
    )
    managed_ids = set(managed.filter(pk__in=[each.pk for each in page]).values_list("pk", flat=True))
    return render(request, "team/customers.html", {"page": page, "search": search, "managed": managed_ids})


@require_POST
def view_as(request: HttpRequest, customer: int) -> HttpResponse:
    if not cast(User, request.user).sees_all_reports:
        raise Http404
    found = get_object_or_404(Customer, pk=customer)
    request.session[guards.VIEWING_AS] = found.pk
    audit.record(request, audit.LOGIN, f"Began to view the portal as {found}")
    return redirect("dashboard")


@require_POST
def stop_viewing(request: HttpRequest) -> HttpResponse:
    request.session.pop(guards.VIEWING_AS, None)
    return redirect("customers")


@guards.for_staff
@require_safe
def audit_log(request: HttpRequest) -> HttpResponse:
    entries, search, kind = AuditEntry.objects.all(), _search(request), request.GET.get("kind", "")
    if kind in AuditEntry.Kind.values:
        entries = entries.filter(kind=kind)
    for word in search.split()[:8]:
        entries = entries.filter(Q(actor__icontains=word) | Q(text__icontains=word) | Q(address=word))
    page = Paginator(entries, PAGE_ROWS).get_page(request.GET.get("page"))
    context = {"page": page, "search": search, "kind": kind, "kinds": AuditEntry.Kind.choices}
    return render(request, "operations/audit.html", context)


def _search(request: HttpRequest) -> str:
    return request.GET.get("q", "").replace("\0", "").strip()
