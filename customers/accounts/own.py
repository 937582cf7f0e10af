"""A person's own page: their password, second factor and API tokens."""

from typing import cast

from allauth.mfa.utils import is_mfa_enabled
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.utils.translation import gettext as _
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_POST

from customers import audit, tokens
from customers.accounts.forms import SecretForm
from customers.models import User

MOST_TOKENS = 50


@never_cache
def account(request: HttpRequest) -> HttpResponse:
    """Show a person's own page, and make them an API token when its form is sent."""
    user = cast(User, request.user)
    form = SecretForm(request.POST or None)
    secret = ""
    if form.is_valid() and user.tokens.count() >= MOST_TOKENS:
        form.add_error(None, _("You have %(count)s tokens. Revoke one first.") % {"count": MOST_TOKENS})
    if form.is_valid():
        secret = tokens.issue(user, form.cleaned_data["name"], form.expires)
        token = user.tokens.get(digest=tokens.digest(secret))
        audit.record(request, audit.ACCESS, f"Made the API token {token}")
        form = SecretForm()
    context = {"form": form, "secret": secret, "tokens": user.tokens.order_by("-pk"), "two": is_mfa_enabled(user)}
    return render(request, "account/own.html", context)


@require_POST
def revoke(request: HttpRequest, id: int) -> HttpResponse:
    token = get_object_or_404(cast(User, request.user).tokens, pk=id)
    audit.record(request, audit.ACCESS, f"Revoked the API token {token}")
    token.delete()
    return redirect("account")
