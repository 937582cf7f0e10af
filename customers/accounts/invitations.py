"""Inviting a person by mail, and the page on which they accept. There is no other way to sign up."""

from collections.abc import Iterable

from allauth.account.utils import perform_login
from django.conf import settings
from django.contrib import messages
from django.contrib.auth import logout
from django.contrib.auth.decorators import login_not_required
from django.core.mail import EmailMessage
from django.db import transaction
from django.db.models import Q
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.template.loader import render_to_string
from django.urls import reverse
from django.utils import timezone
from django.utils.translation import gettext as _
from django.views.decorators.cache import never_cache
from django.views.decorators.debug import sensitive_post_parameters

from customers import audit, guards, lapsing, mail, people, tokens
from customers.accounts.forms import NewPasswordForm
from customers.models import Invitation, Membership, Role, User, Vhost


def invite(request: HttpRequest, invitation: Invitation, vhosts: Iterable[Vhost] = ()) -> None:
    """Save an invitation in place of any earlier one, and mail its link.

    Whoever has the link can take the address. So if the mail fails, only a superuser is shown the link.
    """
    invitation.email = invitation.email.lower()
    invitation.expires = timezone.now() + Invitation.LASTS
    invitation.author_id = int(str(request.user.pk))
    Invitation.objects.filter(email=invitation.email, customer=invitation.customer).delete()
    secret = tokens.save_with_secret(invitation, "invitation")
    invitation.vhosts.set(vhosts)

    link = mail.public_address(request, reverse("invitation", args=[secret]))
    text = render_to_string("mail/invitation.txt", {"invitation": invitation, "link": link, "firm": settings.FIRM_NAME})
    subject = _("Your invitation to %(firm)s") % {"firm": settings.FIRM_NAME}
    try:
        mail.deliver(EmailMessage(subject, text, to=[invitation.email]))
        messages.success(request, _("An invitation went to %(email)s.") % {"email": invitation.email})
    except OSError as error:
        if not (guards.may_use_the_admin(request) and invitation.author.is_superuser):
            messages.error(request, _("The invitation could not be mailed. Please tell your hosting provider."))
            invitation.delete()
            return
        messages.warning(request, f"{error} Pass this link on to {invitation.email} yourself: {link}")
    audit.record(request, audit.ACCESS, f"Invited {invitation.email} as {people.describe(invitation)}")


@login_not_required
@never_cache
@sensitive_post_parameters()
@transaction.atomic
def accept(request: HttpRequest, secret: str) -> HttpResponse:
    """Show an invitation, and let its person accept it. An existing login keeps its password and second factor."""
    invitation = Invitation.objects.select_for_update().filter(digest=tokens.digest(secret)).first()
    if invitation is None or not invitation.is_active:
        if invitation:  # it was refused once, so it must never work again
            lapsing.end_lapsed(Q(digest=invitation.digest))
        message = _("This invitation is used, withdrawn or too old. Ask for a new one.")
        return render(request, "404.html", {"message": message}, status=404)

    known = people.find(invitation.email)
    form = None  # only a new person chooses a password
    if not known:
        answers = request.POST if request.method == "POST" else None
        form = NewPasswordForm(answers, initial={"email": invitation.email})
    if request.method != "POST" or (form and not form.is_valid()):
        return render(request, "account/invitation.html", {"invitation": invitation, "form": form})

    password = None
    if form:
        password = form.cleaned_data["password"]
    user = known or User.objects.create_user(invitation.email, password)
    _admit(user, invitation)
    audit.record(request, audit.ACCESS, f"Accepted an invitation as {people.describe(invitation)}", user)
    invitation.delete()
    if request.user != user:
        logout(request)
    if known:
        messages.success(request, _("You have joined."))
        return redirect("dashboard")
    return perform_login(request, user)  # type: ignore[no-any-return]


def _admit(user: User, invitation: Invitation) -> None:
    """Give the person the access that the invitation offers. An existing membership stays as it is."""
    if invitation.customer is None:
        people.add_staff(user.email, "", admin=False)
        return
    terms = {"role": invitation.role, "limited": invitation.limited}
    if invitation.limited:  # an owner sees every vhost
        terms["role"] = Role.TEAMMATE
    membership, is_new = Membership.objects.get_or_create(user=user, customer=invitation.customer, defaults=terms)
    if is_new:
        membership.vhosts.set(invitation.own_vhosts())
