"""Merging the long lists of each month that has ended, so that a report on years has far fewer rows to add up."""

from collections import defaultdict
from datetime import date, timedelta

from django.db.models import BigIntegerField, F, Func, Q, Sum
from django.db.models.functions import TruncMonth
from django.utils import timezone

from ingest import locks
from ingest.counting import packing
from ingest.counting.dimensions import LISTINGS
from ingest.models import UNMERGED, DailyList, DailySummary, MonthlyList, VhostDay
from reports.engine.report import snapshot
from reports.engine.sources import Stored
from reports.wording.periods import month_end

FEWEST_REQUESTS = 100_000  # of a vhost's month: the lists of a smaller one are quick to add up anyway
# A dimension is merged if the size of its daily lists in the month lies between these.
FEWEST_BYTES = 500_000
MOST_BYTES = 200_000_000


def merge_ended() -> int:
    """Merge the months that have ended, and return how many vhost-months that was. No report changes by it."""
    with locks.held(locks.Job.MERGE_MONTHS):
        # Two days on, a month has ended in every time zone.
        ended = (timezone.localdate() - timedelta(2)).replace(day=1)
        days = VhostDay.objects.filter(UNMERGED, day__lt=ended).annotate(month=TruncMonth("day"))
        vhosts = defaultdict(list)
        for month, vhost_id in days.values_list("month", "vhost").distinct():
            vhosts[month].append(vhost_id)
        return sum(_merge_month(month, ids) for month, ids in vhosts.items())


def _merge_month(month: date, vhost_ids: list[int]) -> int:
    """Merge one month of the large vhosts, and return how many. The small ones are only marked as done."""
    within = Q(day__range=(month, month_end(month)))
    with locks.ledger():
        sizes = DailySummary.objects.filter(within, vhost__in=vhost_ids).values("vhost").annotate(n=Sum("requests"))
        large = [each["vhost"] for each in sizes if each["n"] >= FEWEST_REQUESTS]
        small = VhostDay.objects.filter(within, UNMERGED, vhost__in=set(vhost_ids) - set(large))
        small.update(merged=F("summarised"))
    return sum(_merge_vhost_month(vhost_id, month, within & Q(vhost=vhost_id)) for vhost_id in large)


def _merge_vhost_month(vhost_id: int, month: date, vhost_days: Q) -> bool:
    """Store a vhost's merged lists. Return False, storing none, if a day is stale or changes meanwhile."""
    days = VhostDay.objects.filter(vhost_days)
    state = days.order_by("day").values_list("generation", "summarised")
    with snapshot():
        before = list(state.all())
        if any(generation > summarised for generation, summarised in before):
            return False
        count = DailySummary.objects.filter(vhost_days).count()
        lists = []
        for name in _long_lists(vhost_days):
            rows = Stored(vhost_days).rows(name).with_columns(unit=0)
            for _unit, packed in packing.pack_lists(name, rows):
                merged = MonthlyList(vhost_id=vhost_id, day=month, days=count, dimension=name, rows=packed.decode())
                lists.append(merged)
    with locks.ledger():
        if list(state.all()) != before:
            return False
        MonthlyList.objects.filter(vhost_days).delete()
        MonthlyList.objects.bulk_create(lists, batch_size=1)  # each may be very large
        days.update(merged=F("summarised"))
    return True


def _long_lists(vhost_days: Q) -> list[str]:
    """Name the dimensions whose daily lists are long enough to be worth merging, and not too long for it."""
    lists = DailyList.objects.filter(vhost_days, dimension__in=LISTINGS).values("dimension")
    sizes = lists.annotate(size=Sum(Func("rows", function="octet_length", output_field=BigIntegerField())))
    return list(sizes.filter(size__range=(FEWEST_BYTES, MOST_BYTES)).values_list("dimension", flat=True))
