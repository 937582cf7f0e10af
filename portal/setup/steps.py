"""Tell how far an installation is set up."""

from django.conf import settings
from django.db.models import QuerySet

from customers.models import Customer, Invitation, Membership
from ingest.models import Installation, Log, ServerToken, Source
from portal import first_logins


def has_source() -> bool:
    """Return whether logs have been loaded, or have any way to arrive."""
    if settings.WATCHED_PATHS:
        return True
    return Log.objects.exists() or Source.objects.exists() or ServerToken.objects.exists()


def find_real_customers() -> QuerySet[Customer]:
    """Return all customers but the example that a new installation starts with."""
    return Customer.objects.exclude(name=first_logins.CUSTOMER)


def has_people() -> bool:
    """Return whether a real customer has a member, or an invitation for one."""
    customers = find_real_customers()
    if Membership.objects.filter(customer__in=customers).exists():
        return True
    return Invitation.objects.filter(customer__in=customers).exists()


def is_unfinished() -> bool:
    """Return whether pages should still point staff to the guide. An installation with the sample never does."""
    if has_people() and has_source():
        return False
    return not Installation.objects.filter(holds_sample=True).exists()
