"""Whose each stretch of a vhost's time is: the present customer's, or an earlier one's by its tenure."""

from collections import defaultdict
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from datetime import date, datetime, timedelta

from django.db.models import Q

from customers.models import Tenure, Vhost


@dataclass(frozen=True)
class Holding:
    """A vhost was a customer's from `start` to just before `end`. None stands for no limit."""

    vhost: Vhost
    customer_id: int | None  # None if it isn't known. The customer may have been deleted
    start: datetime | None
    end: datetime | None

    def billed_days(self) -> tuple[date, date]:
        """Return the first day that begins in this time, and the first that begins after it."""
        first = self.vhost.first_day_from(self.start) if self.start else date.min
        return first, self.vhost.first_day_from(self.end) if self.end else date.max

    def whole_days(self) -> tuple[date, date]:
        """Return the first and last days that lie wholly in this time."""
        last = self.vhost.day_at(self.end) - timedelta(1) if self.end else date.max
        return self.billed_days()[0], last

    def touched_days(self) -> tuple[date, date]:
        """Return the first and last days that have any of this time. After a change of zone, they may be shared."""
        first = self.vhost.day_at(self.start) if self.start else date.min
        return first, self.vhost.day_at(self.end - timedelta.resolution) if self.end else date.max


def find_by_vhost(vhosts: Iterable[Vhost]) -> dict[int, list[Holding]]:
    """Find each vhost's holdings, the earliest first. They don't overlap, and between them it was nobody's."""
    by_id = {vhost.pk: vhost for vhost in vhosts}
    recorded: dict[int | None, list[Holding]] = defaultdict(list)
    rows = Tenure.objects.filter(vhost__in=by_id).values_list("vhost", "customer", "start", "end")
    for vhost_id, customer_id, start, end in rows:
        recorded[vhost_id].append(Holding(by_id[vhost_id], customer_id, start, end))
    found = {}
    for pk, vhost in by_id.items():
        own = recorded[pk]
        has_ended = own and own[-1].customer_id == vhost.holder
        if vhost.customer_id or (vhost.holder and not has_ended):
            own.append(Holding(vhost, vhost.customer_id or vhost.holder, vhost.held_since(), None))
        found[pk] = _without_overlaps(own)
    return found


def _without_overlaps(holdings: list[Holding]) -> list[Holding]:
    """A later customer's time outranks an earlier one's: that is how staff transfer days."""
    kept: list[Holding] = []
    for holding in reversed(holdings):
        end = holding.end
        if kept:
            if kept[-1].start is None:
                break
            end = min(end or kept[-1].start, kept[-1].start)
        if holding.start is None or end is None or holding.start < end:
            kept.append(Holding(holding.vhost, holding.customer_id, holding.start, end))
    return kept[::-1]


def find_of_customers(customer_ids: Collection[int]) -> list[Holding]:
    """Find the present and earlier holdings of these customers, by the vhost's name and then by time."""
    earlier = Tenure.objects.filter(customer__in=customer_ids).values("vhost")
    vhosts = Vhost.objects.filter(Q(customer__in=customer_ids) | Q(holder__in=customer_ids) | Q(pk__in=earlier))
    return [each for own in find_by_vhost(vhosts).values() for each in own if each.customer_id in customer_ids]
