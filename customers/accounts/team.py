"""The pages on which a customer's owners manage its people."""

from collections.abc import Callable
from functools import wraps
from typing import Any

from allauth.core import ratelimit
from django.contrib import messages
from django.db import transaction
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.utils.translation import gettext as _
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_POST

from customers import audit, guards, people
from customers.accounts import invitations
from customers.accounts.forms import AccessForm, InvitationForm
from customers.models import Customer, Invitation, Membership, Role


def for_owners(view: Callable[..., HttpResponse]) -> Callable[..., HttpResponse]:
    """Hands the view the customer that its URL names."""

    @never_cache
    @wraps(view)
    def guarded(request: HttpRequest, customer: int, **parts: Any) -> HttpResponse:
        return view(request, get_object_or_404(guards.managed_by(request), pk=customer), **parts)

    return guarded


@for_owners
def team(request: HttpRequest, customer: Customer) -> HttpResponse:
    form = InvitationForm(customer, request.POST or None)
    if form.is_valid() and not (request.user.is_staff or ratelimit.consume(request, action="invite")):
        form.add_error(None, _("You have sent many invitations. Try again in an hour."))
    if form.is_valid():
        invitation = Invitation(email=form.cleaned_data["email"], customer=customer, **form.terms)
        invitations.invite(request, invitation, form.cleaned_data["vhosts"])
        return redirect("team", customer.pk)
    members = customer.memberships.select_related("user").prefetch_related("vhosts").order_by("user__email")
    waiting = customer.invitations.select_related("author").prefetch_related("vhosts").order_by("email")
    context = {"members": members, "invitations": [(each, each.is_active) for each in waiting]}
    return render(request, "team/people.html", {"customer": customer, "form": form, **context})


@for_owners
@transaction.atomic
def member(request: HttpRequest, customer: Customer, id: int) -> HttpResponse:
    Customer.objects.select_for_update().get(pk=customer.pk)  # or two owners could remove each other
    found = get_object_or_404(customer.memberships, pk=id)
    access = AccessForm.SOME if found.limited else found.role if found.role == Role.OWNER else AccessForm.ALL
    form = AccessForm(customer, request.POST or None, initial={"access": access, "vhosts": found.vhosts.all()})
    removing = "remove" in request.POST
    if removing or form.is_valid():
        if _is_last_owner(found) and (removing or form.terms["role"] != Role.OWNER) and not request.user.is_staff:
            messages.error(request, _("The team needs an owner. Make someone else one first."))
        elif removing:
            audit.record(request, audit.ACCESS, f"Removed {found}")
            found.delete()
        else:
            found.role, found.limited = form.terms["role"], form.terms["limited"]
            found.save()
            found.vhosts.set(form.cleaned_data["vhosts"])
            audit.record(request, audit.ACCESS, f"Made {found.user} {people.describe(found)}")
        return redirect("team", customer.pk) if guards.managed_by(request).contains(customer) else redirect("dashboard")
    return render(request, "team/member.html", {"customer": customer, "member": found, "form": form})


@require_POST
@for_owners
def withdraw(request: HttpRequest, customer: Customer, id: int) -> HttpResponse:
    invitation = get_object_or_404(customer.invitations, pk=id)
    audit.record(request, audit.ACCESS, f"Withdrew the invitation of {invitation}")
    invitation.delete()
    return redirect("team", customer.pk)


def _is_last_owner(found: Membership) -> bool:
    owners = found.customer.memberships.filter(role=Role.OWNER, limited=False, user__is_active=True)
    return list(owners) == [found]
