"""Erasing vhosts or customers, with all that every app has of them."""

from django.db.models import Q, QuerySet

from customers.models import Alias, Customer, User, Vhost
from ingest import locks
from ingest.erasure import erasing
from ingest.models.tombstones import raw_expiry
from reports.archive import making
from reports.models import Note, Schedule, StoredReport

WHAT_GOES = (
    "Erasing deletes their summaries, single requests, errors, figures, notes, share links and every stored report "
    "that covers one, exports too: download those first. It can't be undone, and no load or rebuild brings them back."
)


OF_CUSTOMERS = (
    "A customer takes along its vhosts, and its people who have no other access. Its earlier days of a vhost that has "
    "left it stay, for staff."
)


def what_stays(vhosts: QuerySet[Vhost]) -> str:
    last = erasing.last_line(vhosts)
    return (
        f"{raw_expiry(last and last.date())} Other shared files are written again without it, and the old ones leave "
        "the disk a day later. A backup has it until it is brought up to date."
    )


def erase(vhosts: QuerySet[Vhost], customers: QuerySet[Customer]) -> None:
    """The customers go with their vhosts, and with the people who have no other access."""
    with locks.ledger():
        vhosts = Vhost.objects.filter(Q(pk__in=vhosts.values("pk")) | Q(customer__in=customers.values("pk")))
        names = [*map(str, vhosts), *map(str, Alias.objects.filter(vhost__in=vhosts))]
        for stored in StoredReport.objects.filter(Q(vhosts__has_any_keys=names) | Q(vhost__in=vhosts)):
            making.delete(stored)
        Note.objects.filter(vhost__in=vhosts).delete()
        Schedule.objects.filter(names__contained_by=names).exclude(names=[]).delete()
        erasing.erase(vhosts)
        team = list(User.objects.filter(memberships__customer__in=customers.values("pk")).values_list("pk", flat=True))
        Customer.objects.filter(pk__in=list(customers.values_list("pk", flat=True))).delete()
        User.objects.filter(pk__in=team, memberships=None, sees_all_reports=False, is_staff=False).delete()
