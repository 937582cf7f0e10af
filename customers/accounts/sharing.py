"""Share links: making them, and serving the dashboard below one."""

import re
from collections.abc import Callable

from allauth.core import ratelimit
from django.contrib.auth.hashers import check_password, make_password
from django.contrib.auth.models import AnonymousUser
from django.db.models import Q
from django.http import Http404, HttpRequest, HttpResponse, HttpResponseBase
from django.shortcuts import get_object_or_404, redirect, render
from django.urls import get_script_prefix, reverse, set_script_prefix
from django.utils.translation import gettext as _
from django.views.decorators.cache import never_cache
from django.views.decorators.debug import sensitive_post_parameters
from django.views.decorators.http import require_POST

from customers import audit, guards, lapsing, mail, tokens
from customers.accounts.forms import LinkForm, UnlockForm
from customers.accounts.team import for_owners
from customers.models import Customer, ShareLink

MOST_LINKS = 200  # of one customer
_BELOW_A_LINK = re.compile(r"/share/([\w-]+)(/.*)?", re.ASCII | re.DOTALL)
_UNLOCKED = "unlocked_links"  # in the session


@sensitive_post_parameters()
@for_owners
def links(request: HttpRequest, customer: Customer) -> HttpResponse:
    form, address = LinkForm(customer, request.POST or None), ""
    made = customer.links.filter(vhost__customer=customer).select_related("vhost", "author").order_by("-pk")
    if form.is_valid() and made.count() >= MOST_LINKS:
        form.add_error(None, _("There are %(count)s links. Revoke one first.") % {"count": MOST_LINKS})
    if form.is_valid():
        data = form.cleaned_data
        link = ShareLink(customer=customer, vhost=data["vhost"], name=data["name"], expires=form.expires)
        link.author_id, link.password = int(str(request.user.pk)), data["password"] and make_password(data["password"])
        address = mail.public_address(request, f"/share/{tokens.save_with_secret(link, 'link')}/")
        audit.record(request, audit.ACCESS, f"Made the share link {link}")
        form = LinkForm(customer)
    return render(request, "team/links.html", {"customer": customer, "form": form, "links": made, "secret": address})


@require_POST
@for_owners
def revoke(request: HttpRequest, customer: Customer, id: int) -> HttpResponse:
    link = get_object_or_404(customer.links, pk=id)
    audit.record(request, audit.ACCESS, f"Revoked the share link {link}")
    link.delete()
    return redirect("links", customer.pk)


def below_links(get_response: Callable[[HttpRequest], HttpResponseBase]) -> Callable[[HttpRequest], HttpResponseBase]:
    """A middleware that mounts the portal at /share/SECRET/, with the link as its reader. See `guards.shareable`."""

    def mounting(request: HttpRequest) -> HttpResponseBase:
        if not (found := _BELOW_A_LINK.fullmatch(request.path_info)):
            return get_response(request)
        request.user = AnonymousUser()
        link = ShareLink.objects.filter(digest=tokens.digest(found[1])).select_related().first()
        if link is None or not link.is_active:
            if link and not link.ended:  # it was refused once, so it must never work again
                lapsing.end_lapsed(Q(digest=link.digest))
            return render(request, "404.html", {"message": _("This link is wrong, or has ended.")}, status=404)
        if not found[2]:
            return redirect(f"{request.path}/")
        is_locked = link.password and link.pk not in request.session.get(_UNLOCKED, []) and found[2] != reverse("logo")
        request.path_info, vars(request)["reader"] = reverse("unlock") if is_locked else found[2], link
        outer = get_script_prefix()
        set_script_prefix(f"/share/{found[1]}/")
        try:
            return get_response(request)
        finally:
            set_script_prefix(outer)

    return mounting


@guards.shareable
@never_cache
@sensitive_post_parameters()
def unlock(request: HttpRequest) -> HttpResponse:
    """It stands in for every page of a link until its password is given."""
    if not ((link := guards.link_of(request)) and link.password):
        raise Http404
    form = UnlockForm(request.POST or None)
    if form.is_valid():
        if not ratelimit.consume(request, action="unlock", key=link.digest):
            form.add_error(None, _("There were too many attempts. Try again in five minutes."))
        elif check_password(form.cleaned_data["password"], link.password):
            ratelimit.clear(request, action="unlock", key=link.digest)
            request.session.cycle_key()
            request.session[_UNLOCKED] = [*request.session.get(_UNLOCKED, []), link.pk]
            audit.record(request, audit.LOGIN, "Gave its password", f"share link {link}")
            return redirect(request.get_full_path())
        else:
            audit.record(request, audit.LOGIN, "Gave a wrong password", f"share link {link}")
            form.add_error(None, _("That is not the password."))
    return render(request, "account/unlock.html", {"form": form}, status=403)
