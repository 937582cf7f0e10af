"""The two logins that a new installation starts with. `up` shows each until its password is changed."""

import json
from dataclasses import dataclass

from django.conf import settings
from django.db import transaction

from customers import people
from customers.models import User
from portal.home import kept_secret

ADDRESSES = {"Staff": "staff@example.com", "Customer": "customer@example.com"}
CUSTOMER = "Example customer"


@dataclass(frozen=True)
class Login:
    role: str
    email: str
    password: str


def current(customer_vhosts: list[str]) -> list[Login]:
    """An installation that already has people gets none."""
    path = settings.DATA_FOLDER / "first-logins.json"
    is_new = not User.objects.exists()
    if not is_new and not path.exists():
        return []
    kept = kept_secret(path, lambda: json.dumps({role: people.new_password() for role in ADDRESSES}))
    staff, customer = (Login(role, ADDRESSES[role], password) for role, password in json.loads(kept).items())
    if is_new:
        with transaction.atomic():
            people.add_staff(staff.email, staff.password)
            people.add_member(customer.email, customer.password, CUSTOMER, customer_vhosts)
        return [staff, customer]
    logins = [login for login in (staff, customer) if _still_works(login)]
    if not logins:
        path.unlink()
    return logins


def _still_works(login: Login) -> bool:
    user = people.find(login.email)
    return user is not None and user.is_active and user.check_password(login.password)
