"""How far an installation is set up."""

from django.conf import settings
from django.db.models import QuerySet

from customers.models import Customer, Invitation, Membership
from ingest.models import Installation, Log, ServerToken, Source
from portal import first_logins


def has_source() -> bool:
    return bool(settings.WATCHED_PATHS) or any(model.objects.exists() for model in (Log, Source, ServerToken))


def customers() -> QuerySet[Customer]:
    return Customer.objects.exclude(name=first_logins.CUSTOMER)


def has_people() -> bool:
    return any(model.objects.filter(customer__in=customers()).exists() for model in (Membership, Invitation))


def is_unfinished() -> bool:
    return not (has_people() and has_source()) and not Installation.objects.filter(holds_sample=True).exists()
