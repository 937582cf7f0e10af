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
        first, after = date.min, date.max
        if self.start:
            first = self.vhost.first_day_from(self.start)
        if self.end:
            after = self.vhost.first_day_from(self.end)
        return first, after

    def whole_days(self) -> tuple[date, date]:
        """Return the first and last days that lie wholly in this time."""
        first, _ = self.billed_days()
        if self.end is None:
            return first, date.max
        return first, self.vhost.day_at(self.end) - timedelta(1)

    def touched_days(self) -> tuple[date, date]:
        """Return the first and last days that have any of this time. After a change of zone, they may be shared."""
        first, last = date.min, date.max
        if self.start:
            first = self.vhost.day_at(self.start)
        if self.end:
            last = self.vhost.day_at(self.end - timedelta.resolution)
        return first, last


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
        # The latest customer's time is on the vhost itself, until a tenure records its end.
        has_ended = bool(own) and own[-1].customer_id == vhost.holder
        if vhost.customer_id or (vhost.holder and not has_ended):
            own.append(Holding(vhost, vhost.customer_id or vhost.holder, vhost.held_since(), None))
        found[pk] = _remove_overlaps(own)
    return found


def _remove_overlaps(holdings: list[Holding]) -> list[Holding]:
    """Cut each holding short where a later one begins. That is how staff transfer days to a later customer."""
    kept: list[Holding] = []
    for holding in reversed(holdings):
        end = holding.end
        if kept:
            next_start = kept[-1].start
            if next_start is None:  # that customer has all the earlier days
                break
            if end is None or end > next_start:
                end = next_start
        if holding.start is None or end is None or holding.start < end:
            kept.append(Holding(holding.vhost, holding.customer_id, holding.start, end))
    return kept[::-1]


def find_of_customers(customer_ids: Collection[int]) -> list[Holding]:
    """Find the present and earlier holdings of these customers, by the vhost's name and then by time."""
    earlier = Tenure.objects.filter(customer__in=customer_ids).values("vhost")
    vhosts = Vhost.objects.filter(Q(customer__in=customer_ids) | Q(holder__in=customer_ids) | Q(pk__in=earlier))
    found: list[Holding] = []
    for own in find_by_vhost(vhosts).values():
        found.extend(holding for holding in own if holding.customer_id in customer_ids)
    return found
