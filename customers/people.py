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
    return User.objects.filter(email__iexact=email).first()


def add_staff(email: str, password: str, *, admin: bool = True) -> User:
    user = find_or_create(email, password)
    user.sees_all_reports = True
    if admin:
        user.is_staff = user.is_superuser = True
    user.save()
    return user


@transaction.atomic
def add_customer(name: str, vhost_names: Sequence[str]) -> tuple[Customer, list[Vhost]]:
    """Either may exist already."""
    customer = Customer.objects.filter(name__iexact=name).first() or Customer(name=name)
    customer.full_clean()
    customer.save()
    return customer, [_claim(each, customer) for each in vhost_names]


@transaction.atomic
def add_member(email: str, password: str, customer_name: str, vhost_names: Sequence[str] = ()) -> Membership:
    """A customer's first person is its owner. A later one who is given vhosts sees only those."""
    customer, vhosts = add_customer(customer_name, vhost_names)
    # Its people can read these days from now on, so a change of customer is a move, however soon it comes.
    Vhost.objects.filter(pk__in=[vhost.pk for vhost in vhosts]).update(given_at=None)
    first = not customer.memberships.exists()
    membership, _ = Membership.objects.get_or_create(
        user=find_or_create(email, password),
        customer=customer,
        defaults={
            "role": Role.OWNER if first else Role.TEAMMATE,
            "limited": bool(vhosts) and not first,
        },
    )
    if membership.limited:
        membership.vhosts.add(*vhosts)
    return membership


def describe(access: Membership | Invitation) -> str:
    """For the audit log."""
    if access.customer is None:
        return "staff"
    vhosts = f", only {', '.join(map(str, access.vhosts.all())) or 'no vhost'}" if access.limited else ""
    return f"{access.role} at {access.customer}{vhosts}"


def find_or_create(email: str, password: str) -> User:
    validate_email(email)
    return find(email) or User.objects.create_user(email, password)


def _claim(spelling: str, customer: Customer) -> Vhost:
    name = names.normalise(spelling)
    vhost = (
        Vhost.objects.filter(aliases__name=name).first() or Vhost.objects.filter(name=name).first() or Vhost(name=name)
    )
    if vhost.customer not in (None, customer):
        raise ValidationError(f"{vhost} belongs to {vhost.customer}. Move it in the admin, if you mean to.")
    vhost.customer = customer
    vhost.full_clean()
    vhost.save()
    return vhost
