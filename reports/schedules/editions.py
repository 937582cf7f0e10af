"""Planning each schedule's editions, waiting for their logs, and keeping their reports up to date.

Call these under `Job.SCHEDULES`. Each step is recorded before the next, so that after a crash the work goes on.
"""

from collections.abc import Iterator
from datetime import date, datetime, time, timedelta
from itertools import count, product, takewhile
from typing import Any
from zoneinfo import ZoneInfo

from django.conf import settings
from django.db import transaction
from django.db.models import Exists, F, OuterRef, Q, QuerySet
from django.utils import timezone

from customers.access import customers_grant
from customers.models import Alias, Vhost
from ingest.gaps import origins, verdicts
from ingest.models import STALE, VhostDay
from ingest.models.servers import Gap
from reports.archive import making
from reports.engine import gaps
from reports.engine.query import Query
from reports.models import Edition, Schedule, StoredReport
from reports.schedules import mailing
from reports.wording.periods import Range, last_days, month_end, month_start

GAPS_WATCHED = timedelta(90)  # so long, a report is made again just because one of its gaps has gone
Period, Frequency = Schedule.Period, Schedule.Frequency


def times_due(schedule: Schedule, after: datetime) -> Iterator[datetime]:
    zone = ZoneInfo(schedule.zone or settings.TIME_ZONE)
    for day in (after.astimezone(zone).date() + timedelta(n) for n in count()):
        fits = {Frequency.WEEKLY.value: day.weekday() == 0, Frequency.MONTHLY.value: day.day == 1}
        if fits.get(schedule.frequency, True) and (due := datetime.combine(day, time(schedule.hour), zone)) > after:
            yield due


def period_on(schedule: Schedule, day: date) -> Range:
    match schedule.period:
        case Period.LAST_WEEK:
            return last_days(7, day - timedelta(day.weekday() + 1))
        case Period.LAST_MONTH:
            return month_start(day, -1), month_end(day, -1)
    return last_days(schedule.days if schedule.period == Period.LAST_DAYS else 1, day - timedelta(1))


def plan_due() -> None:
    """Also for the times that were missed while nothing ran."""
    now = timezone.now()
    for schedule in Schedule.objects.filter(enabled=True):
        for due in takewhile(lambda due: due <= now, times_due(schedule, schedule.planned_until)):
            _plan(schedule, due, now)
            Schedule.objects.filter(pk=schedule.pk, planned_until__lt=due).update(planned_until=due)


def plan_ending_within(first: date, last: date) -> None:
    """Whether or not the schedule existed then."""
    now, start = timezone.now(), datetime.combine(first, time.min, timezone.get_default_timezone())
    for schedule in Schedule.objects.filter(enabled=True):
        for due in takewhile(lambda due: due.date() <= now.astimezone(due.tzinfo).date(), times_due(schedule, start)):
            if first <= period_on(schedule, due.date())[1] <= last:
                _plan(schedule, due, due)


def advance() -> int:
    """Order the reports of the editions that are ready, and mail those whose reports are made. Says how many went."""
    editions = Edition.objects.filter(schedule__enabled=True).select_related("schedule").order_by("last", "pk")
    if waiting := list(editions.filter(state=Edition.State.WAITING)):
        verdicts.check()
    for edition in waiting:
        if _is_ready(edition):
            _order(edition)
    made = editions.filter(Q(retry=None) | Q(retry__lte=timezone.now()), state=Edition.State.MAKING)
    return sum(map(mailing.send, made.exclude(reports__state__in=StoredReport.PENDING)))


def refresh() -> None:
    """Late lines, and gaps that have come or gone, have an archived report made again. It is not mailed again."""
    done = StoredReport.objects.filter(state=StoredReport.State.DONE, vhost__isnull=False)
    days = VhostDay.objects.filter(vhost=OuterRef("vhost"), day__range=(OuterRef("first"), OuterRef("last")))
    changed = set(done.filter(Exists(days.filter(changed__gt=OuterRef("made")))).values_list("pk", flat=True))
    recent = done.filter(last__gt=timezone.localdate() - GAPS_WATCHED)
    # A vhost's own gap may be found only days after its report was made.
    own_gaps = Gap.objects.filter(vhost=OuterRef("vhost"), out_of_service=False)
    slack = timedelta(2)  # for any zone
    own_gaps = own_gaps.filter(Q(end=None) | Q(end__gte=OuterRef("first") - slack), start__lte=OuterRef("last") + slack)
    for stored in recent.filter(~Q(gaps=[]) | Exists(own_gaps)).select_related("vhost"):
        if [gap.as_dict() for gap in gaps.of(making.query_of(stored))] != stored.gaps:
            changed.add(stored.pk)
    # A vhost that has passed to another customer no longer shows those days, and its old reports stay as they are.
    same_customer = Q(vhost__visible_from=None) | Q(vhost__visible_at__lte=F("made"))
    done.filter(same_customer, pk__in=changed).update(state=StoredReport.State.WAITING)


def vhosts_of(schedule: Schedule) -> QuerySet[Vhost]:
    vhosts = Vhost.objects.all()
    if schedule.names or not schedule.customer_id:
        heirs = Alias.objects.filter(name__in=schedule.names).values("vhost")
        vhosts = vhosts.filter(Q(pk__in=schedule.vhosts.values("pk")) | Q(pk__in=heirs))
    return vhosts.filter(customer=schedule.customer_id, customer__is_active=True) if schedule.customer_id else vhosts


def _plan(schedule: Schedule, due: datetime, waits_from: datetime) -> None:
    first, last = period_on(schedule, due.date())
    deadline = waits_from + timedelta(hours=schedule.wait_hours)
    Edition.objects.get_or_create(schedule=schedule, first=first, last=last, defaults={"deadline": deadline})


def _is_ready(edition: Edition) -> bool:
    """Even past its deadline, it waits for its last day to end in each vhost's zone."""
    if not (grants := list(map(customers_grant, vhosts_of(edition.schedule)))):
        return True
    if (asked := Query(grants, edition.first, edition.last)).last_ended < edition.last:
        return False
    if edition.deadline <= timezone.now():
        return True
    # The gaps of an origin that is being loaded are not known yet.
    if gaps.are_awaited(asked) or origins.is_loading([grant.vhost for grant in grants]):
        return False
    return not VhostDay.objects.filter(asked.vhost_days(), STALE).exists()


def _order(edition: Edition) -> None:
    schedule = edition.schedule
    options: dict[str, Any] = {
        "sections": [schedule.sections],
        "limit": str(schedule.limit),
        "filters": schedule.filters.splitlines(),
    }
    grants = [grant for grant in map(customers_grant, vhosts_of(schedule)) if grant.since <= edition.last]
    with transaction.atomic():
        StoredReport.objects.bulk_create(
            StoredReport(
                edition=edition,
                vhost=grant.vhost,
                vhosts=making.covered(Query([grant], edition.first, edition.last)),
                first=edition.first,
                last=edition.last,
                options=options,
                format=format,
            )
            for grant, format in product(grants, schedule.formats)
        )
        Edition.objects.filter(pk=edition.pk).update(state=Edition.State.MAKING)
