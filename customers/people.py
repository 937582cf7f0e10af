"""Giving a person access, as staff or at a customer, and taking it away."""

import secrets
from collections.abc import Sequence

from django.core.exceptions import ValidationError
from django.core.validators import validate_email
from django.db import transaction

from customers import names
from customers.models import Customer, Invitation, Membership, Role, User, Vhost


def new_password() -> str:
    return secrets.token_hex(10)


def find(email: str) -> User | None:
    """Find the login with this address, in whatever case it is written."""
    return User.objects.filter(email__iexact=email).first()


def add_staff(email: str, password: str, *, admin: bool = True) -> User:
    """Let a person read every report and, with `admin`, do all in the admin. An existing login keeps its password."""
    user = find_or_create(email, password)
    user.sees_all_reports = True
    if admin:
        user.is_staff = user.is_superuser = True
    user.save()
    return user


@transaction.atomic
def add_customer(name: str, vhost_names: Sequence[str]) -> tuple[Customer, list[Vhost]]:
    """Give these vhosts to the customer of this name. The customer and the vhosts are created if they are new."""
    customer = Customer.objects.filter(name__iexact=name).first() or Customer(name=name)
    customer.full_clean()
    customer.save()
    return customer, [_claim_vhost(each, customer) for each in vhost_names]


@transaction.atomic
def add_member(email: str, password: str, customer_name: str, vhost_names: Sequence[str] = ()) -> Membership:
    """Put a person on a customer's team, and give the customer these vhosts.

    A customer's first person is its owner. A later one who is given vhosts sees only those.
    """
    customer, vhosts = add_customer(customer_name, vhost_names)
    # Its people can read these days from now on, so a change of customer is a move, however soon it comes.
    Vhost.objects.filter(pk__in=[vhost.pk for vhost in vhosts]).update(given_at=None)
    is_first = not customer.memberships.exists()
    membership, _ = Membership.objects.get_or_create(
        user=find_or_create(email, password),
        customer=customer,
        defaults={
            "role": Role.OWNER if is_first else Role.TEAMMATE,
            "limited": bool(vhosts) and not is_first,
        },
    )
    if membership.limited:
        membership.vhosts.add(*vhosts)
    return membership


def describe(access: Membership | Invitation) -> str:
    """Say for the audit log what access a membership or an invitation gives."""
    if access.customer is None:
        return "staff"
    text = f"{access.role} at {access.customer}"
    if access.limited:
        listed = ", ".join(vhost.name for vhost in access.vhosts.all())
        text += f", only {listed or 'no vhost'}"
    return text


def find_or_create(email: str, password: str) -> User:
    validate_email(email)
    return find(email) or User.objects.create_user(email, password)


def _claim_vhost(spelling: str, customer: Customer) -> Vhost:
    """Give the customer the vhost of this name or alias. Raise ValidationError if another customer has it."""
    name = names.normalise(spelling)
    vhost = Vhost.objects.filter(aliases__name=name).first()
    if vhost is None:
        vhost = Vhost.objects.filter(name=name).first() or Vhost(name=name)
    if vhost.customer not in (None, customer):
        raise ValidationError(f"{vhost} belongs to {vhost.customer}. Move it in the admin, if you mean to.")
    vhost.customer = customer
    vhost.full_clean()
    vhost.save()
    return vhost
