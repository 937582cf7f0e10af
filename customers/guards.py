"""Who is reading, and keeping each page to those who may see it."""

import ipaddress
from collections.abc import Callable
from functools import wraps
from typing import Any, TypeVar, cast

from allauth.mfa.utils import is_mfa_enabled
from django.conf import settings
from django.contrib import messages
from django.contrib.auth.middleware import LoginRequiredMiddleware
from django.core.exceptions import PermissionDenied
from django.http import Http404, HttpRequest, HttpResponseBase
from django.shortcuts import redirect
from django.utils.functional import SimpleLazyObject
from django.utils.translation import gettext as _
from django.views.decorators.cache import never_cache

from customers import audit
from customers.access import AsCustomer, Reader
from customers.models import Customer, ShareLink, User

View = Callable[..., HttpResponseBase]
V = TypeVar("V", bound=View)
VIEWING_AS = "viewing_as"  # in the session: a customer's id
_BEFORE_A_SECOND_FACTOR = {"mfa_activate_totp", "account_reauthenticate", "account_logout", "logo"}
_POSTS_WHILE_VIEWING = {"view-as", "stop-viewing", "account_logout", "new-report"}


class AccessRefused(PermissionDenied):
    """Its message is for whoever asked."""


def reader_of(request: HttpRequest) -> Reader:
    """What to give the guard: the person, the customer that they view the portal as, or the link that was opened."""
    if "reader" not in vars(request):
        user = cast(User, request.user)
        viewed = request.session.get(VIEWING_AS) if getattr(user, "sees_all_reports", False) else None
        customer = Customer.objects.filter(pk=viewed).first() if viewed else None
        vars(request)["reader"] = AsCustomer(customer) if customer else user
    return cast(Reader, vars(request)["reader"])


def link_of(request: HttpRequest) -> ShareLink | None:
    return link if isinstance(link := vars(request).get("reader"), ShareLink) else None


def managed_by(request: HttpRequest) -> Any:
    """The customers whose team pages this reader has."""
    if isinstance(reader := reader_of(request), AsCustomer):
        return Customer.objects.filter(pk=reader.customer.pk)
    return cast(User, reader).managed_customers(as_admin=may_use_the_admin(request))


def context(request: HttpRequest) -> dict[str, Any]:
    return {
        "reader": SimpleLazyObject(lambda: reader_of(request)),
        "shared": bool(link_of(request)),
        "has_team": lambda: managed_by(request).exists(),
        "has_admin": lambda: may_use_the_admin(request),
    }


def may_use_the_admin(request: HttpRequest) -> bool:
    if not getattr(reader_of(request), "is_staff", False):
        return False
    if not settings.ADMIN_NETWORKS:
        return True
    address = audit.address_of(request)
    return bool(address) and any(ipaddress.ip_address(address) in network for network in settings.ADMIN_NETWORKS)


def _only_if(allowed: Callable[[HttpRequest], bool]) -> Callable[[View], View]:
    def decorator(view: View) -> View:
        @never_cache
        @wraps(view)
        def guarded(request: HttpRequest, **parts: Any) -> HttpResponseBase:
            if not allowed(request):
                raise Http404
            return view(request, **parts)

        return guarded

    return decorator


for_staff = _only_if(lambda request: reader_of(request).sees_all_reports)
for_superusers = _only_if(lambda request: may_use_the_admin(request) and cast(User, request.user).is_superuser)


def shareable(view: V) -> V:
    """A share link opens only the views that are marked so."""
    view.shareable = True  # type: ignore[attr-defined]
    return view


class Gate(LoginRequiredMiddleware):
    """Every view needs a login, unless it opts out."""

    def process_view(self, request: HttpRequest, view: Any, *rest: Any) -> Any:
        if link_of(request):
            if not getattr(view, "shareable", False):
                raise Http404
            return None
        match = request.resolver_match
        assert match
        if not (is_admin := match.route.startswith("admin/")) and not getattr(view, "login_required", True):
            return None
        if not request.user.is_authenticated:
            return self.handle_no_permission(request, lambda: None)  # type: ignore[arg-type,return-value]
        user = request.user
        needs_a_factor = settings.STAFF_NEED_TWO_FACTORS and user.is_of_the_firm and not is_mfa_enabled(user)
        if needs_a_factor and match.url_name not in _BEFORE_A_SECOND_FACTOR:
            messages.info(request, _("Staff need a second factor. Set one up to go on."))
            return redirect("mfa_activate_totp")
        if is_admin and not may_use_the_admin(request):
            raise Http404
        changes = request.method not in ("GET", "HEAD") and match.url_name not in _POSTS_WHILE_VIEWING
        if changes and isinstance(reader_of(request), AsCustomer):
            raise AccessRefused(_("Nothing can be changed while you view the portal as a customer."))
        return None
