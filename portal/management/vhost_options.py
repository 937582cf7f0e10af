"""Add and read the options with which a command picks vhosts or a customer."""

from typing import Any

from django.core.management import CommandError, CommandParser
from django.db.models import QuerySet

from customers.access import Operator, UnknownVhost, guard
from customers.models import Customer, Vhost


def add_arguments(parser: CommandParser) -> None:
    whose = parser.add_mutually_exclusive_group(required=True)
    whose.add_argument("--vhost", action="extend", nargs="+", default=[], metavar="V", help="repeats")
    whose.add_argument("--customer", metavar="NAME")


def find_chosen(options: dict[str, Any]) -> tuple[QuerySet[Vhost], QuerySet[Customer]]:
    """Return the vhosts that the options pick, and the customer if they pick by customer."""
    name = options["customer"]
    if name is not None:
        customers = Customer.objects.filter(name=name)
        if not customers:
            customers = Customer.objects.filter(name__iexact=name)
        if len(customers) != 1:
            raise CommandError(f"There is no customer named “{name}”.")
        return Vhost.objects.filter(customer__in=customers), customers
    try:
        grants = guard(Operator(), options["vhost"])
    except UnknownVhost as error:
        raise CommandError(str(error)) from error
    return Vhost.objects.filter(pk__in=[grant.vhost.pk for grant in grants]), Customer.objects.none()
