"""Giving a person a login, as staff or at a customer."""

import secrets
from collections.abc import Sequence

from django.core.exceptions import ValidationError
from django.core.validators import validate_email
from django.db import transaction

from customers import names
from customers.models import Customer, Membership, User, Vhost


def new_password() -> str:
    return secrets.token_hex(10)


def find(email: str) -> User | None:
    return User.objects.filter(email__iexact=email).first()


def add_staff(email: str, password: str) -> User:
    user = _find_or_create(email, password)
    user.sees_all_reports = user.is_staff = user.is_superuser = True
    user.save()
    return user


@transaction.atomic
def add_member(email: str, password: str, customer_name: str, vhost_names: Sequence[str] = ()) -> Membership:
    """A customer's first person is its owner. A later one who is given vhosts sees only those."""
    customer = Customer.objects.filter(name__iexact=customer_name).first() or Customer(name=customer_name)
    customer.full_clean()
    customer.save()
    vhosts = [_claim(name, customer) for name in vhost_names]
    first = not customer.memberships.exists()
    membership, _ = Membership.objects.get_or_create(
        user=_find_or_create(email, password),
        customer=customer,
        defaults={
            "role": Membership.Role.OWNER if first else Membership.Role.TEAMMATE,
            "limited": bool(vhosts) and not first,
        },
    )
    if membership.limited:
        membership.vhosts.add(*vhosts)
    return membership


def _find_or_create(email: str, password: str) -> User:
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
