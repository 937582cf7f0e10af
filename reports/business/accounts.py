"""Whose usage each vhost-day is. Each is in exactly one account."""

from collections import defaultdict
from dataclasses import dataclass
from datetime import date

from django.conf import settings

from customers.models import Customer, Vhost
from ingest.models import VhostDay

NO_CUSTOMER = "(no customer)"


@dataclass(frozen=True)
class Share:
    vhost: Vhost
    since: date = date.min
    before: date = date.max

    def covers(self, day: date) -> bool:
        return self.since <= day < self.before


@dataclass
class Account:
    name: str
    shares: list[Share]

    @property
    def zone(self) -> str:
        zones = {share.vhost.zone for share in self.shares}
        return zones.pop() if len(zones) == 1 else settings.TIME_ZONE


def of(first: date, last: date) -> list[Account]:
    """Every customer. Who had a vhost earlier is not recorded, so those days get an account of their own."""
    own: dict[int | None, list[Share]] = defaultdict(list)
    earlier = []
    for vhost in Vhost.objects.all():
        since = date.max if vhost.holder and not vhost.customer_id else vhost.first_visible_day()
        if since > first:
            earlier.append(Share(vhost, before=since))
        if since <= last:
            own[vhost.customer_id].append(Share(vhost, since))
    busy = VhostDay.objects.filter(vhost__in=[share.vhost for share in earlier], day__range=(first, last))
    starts = dict(busy.order_by("vhost", "day").distinct("vhost").values_list("vhost", "day"))
    earlier = [share for share in earlier if share.covers(starts.get(share.vhost.pk, date.max))]
    return [
        *(Account(f"(earlier customer of {share.vhost})", [share]) for share in earlier),
        *(Account(customer.name, own[customer.pk]) for customer in Customer.objects.all()),
        *([Account(NO_CUSTOMER, own[None])] if own[None] else []),
    ]
