"""Planning each schedule's editions, waiting for their logs, and keeping their reports up to date.

Call these under `Job.SCHEDULES`. Each step is recorded before the next, so that after a crash the work goes on.
"""

from collections.abc import Iterator
from datetime import date, datetime, time, timedelta
from itertools import product
from typing import Any
from uuid import UUID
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
Period = Schedule.Period
Frequency = Schedule.Frequency


def times_due(schedule: Schedule, after: datetime) -> Iterator[datetime]:
    """Yield the times at which the schedule is due after this one, without end."""
    zone = ZoneInfo(schedule.zone or settings.TIME_ZONE)
    day = after.astimezone(zone).date()
    while True:
        due = datetime.combine(day, time(schedule.hour), zone)
        if _is_due_on(schedule, day) and due > after:
            yield due
        day += timedelta(days=1)


def _is_due_on(schedule: Schedule, day: date) -> bool:
    if schedule.frequency == Frequency.WEEKLY:
        return day.weekday() == 0  # Monday
    if schedule.frequency == Frequency.MONTHLY:
        return day.day == 1
    return True


def period_on(schedule: Schedule, day: date) -> Range:
    """Return the first and last day of the report that the schedule makes on this day."""
    yesterday = day - timedelta(days=1)
    match schedule.period:
        case Period.LAST_WEEK:
            last_sunday = yesterday - timedelta(days=day.weekday())
            return last_days(7, last_sunday)
        case Period.LAST_MONTH:
            return month_start(day, -1), month_end(day, -1)
        case Period.LAST_DAYS:
            return last_days(schedule.days, yesterday)
    return last_days(1, yesterday)


def plan_due() -> None:
    """Plan an edition for each time that a schedule has been due, even if nothing ran at that time."""
    now = timezone.now()
    for schedule in Schedule.objects.filter(enabled=True):
        for due in times_due(schedule, schedule.planned_until):
            if due > now:
                break
            _plan_edition(schedule, due, waits_from=now)
            Schedule.objects.filter(pk=schedule.pk, planned_until__lt=due).update(planned_until=due)


def plan_ending_within(first: date, last: date) -> None:
    """Plan the editions whose period ends on one of these days, whether or not their schedule existed then."""
    now = timezone.now()
    start = datetime.combine(first, time.min, timezone.get_default_timezone())
    for schedule in Schedule.objects.filter(enabled=True):
        for due in times_due(schedule, start):
            if due.date() > now.astimezone(due.tzinfo).date():
                break
            _period_start, period_end = period_on(schedule, due.date())
            if first <= period_end <= last:
                _plan_edition(schedule, due, waits_from=due)


def advance() -> int:
    """Order the reports of the editions that are ready, and mail those whose reports are made. Say how many went."""
    editions = Edition.objects.filter(schedule__enabled=True).select_related("schedule").order_by("last", "pk")
    waiting = list(editions.filter(state=Edition.State.WAITING))
    if waiting:
        verdicts.check()
    for edition in waiting:
        if _is_ready(edition):
            _order_reports(edition)
    to_try = editions.filter(Q(retry=None) | Q(retry__lte=timezone.now()), state=Edition.State.MAKING)
    sent = 0
    for edition in to_try.exclude(reports__state__in=StoredReport.PENDING):
        if mailing.send(edition):
            sent += 1
    return sent


def refresh() -> None:
    """Have scheduled reports made again if their days gained lines or their gaps changed. They are not mailed again."""
    done = StoredReport.objects.filter(state=StoredReport.State.DONE, vhost__isnull=False)
    changed = _find_with_late_lines(done) | _find_with_changed_gaps(done)
    # A vhost that has passed to another customer no longer shows those days, and its old reports stay as they are.
    same_customer = Q(vhost__visible_from=None) | Q(vhost__visible_at__lte=F("made"))
    done.filter(same_customer, pk__in=changed).update(state=StoredReport.State.WAITING)


def _find_with_late_lines(reports: QuerySet[StoredReport]) -> set[UUID]:
    days = VhostDay.objects.filter(vhost=OuterRef("vhost"), day__range=(OuterRef("first"), OuterRef("last")))
    changed_days = days.filter(changed__gt=OuterRef("made"))
    return set(reports.filter(Exists(changed_days)).values_list("pk", flat=True))


def _find_with_changed_gaps(reports: QuerySet[StoredReport]) -> set[UUID]:
    recent = reports.filter(last__gt=timezone.localdate() - GAPS_WATCHED)
    # A gap in a vhost's own logs, or in one series of shared logs, may be found only days after its report was made.
    of_a_shared_log = Q(vhost=None) & ~Q(series="")
    own_gaps = Gap.objects.filter(Q(vhost=OuterRef("vhost")) | of_a_shared_log, out_of_service=False)
    slack = timedelta(days=2)  # for any zone
    own_gaps = own_gaps.filter(Q(end=None) | Q(end__gte=OuterRef("first") - slack), start__lte=OuterRef("last") + slack)
    changed = set()
    for stored in recent.filter(~Q(gaps=[]) | Exists(own_gaps)).select_related("vhost"):
        gaps_now = [gap.as_dict() for gap in gaps.find_gaps(making.rebuild_query(stored))]
        if gaps_now != stored.gaps:
            changed.add(stored.pk)
    return changed


def find_vhosts(schedule: Schedule) -> QuerySet[Vhost]:
    """Return the vhosts that a schedule reports on now. A customer's schedule that names none has all of theirs."""
    vhosts = Vhost.objects.all()
    if schedule.names or not schedule.customer_id:
        # A vhost that was merged into another lives on as that one's alias.
        heirs = Alias.objects.filter(name__in=schedule.names).values("vhost")
        vhosts = vhosts.filter(Q(pk__in=schedule.vhosts.values("pk")) | Q(pk__in=heirs))
    if schedule.customer_id:
        vhosts = vhosts.filter(customer=schedule.customer_id, customer__is_active=True)
    return vhosts


def _plan_edition(schedule: Schedule, due: datetime, waits_from: datetime) -> None:
    """Create the edition that is due at this time, unless it exists."""
    first, last = period_on(schedule, due.date())
    deadline = waits_from + timedelta(hours=schedule.wait_hours)
    Edition.objects.get_or_create(schedule=schedule, first=first, last=last, defaults={"deadline": deadline})


def _is_ready(edition: Edition) -> bool:
    """Say whether the edition's logs are all loaded and summarised, or it has waited long enough for them."""
    grants = [customers_grant(vhost) for vhost in find_vhosts(edition.schedule)]
    if not grants:
        return True
    asked = Query(grants, edition.first, edition.last)
    # Even past its deadline, an edition waits for its last day to end in each vhost's zone.
    if asked.last_ended < edition.last:
        return False
    if edition.deadline <= timezone.now():
        return True
    # The gaps of an origin that is being loaded are not known yet.
    if gaps.are_awaited(asked) or origins.is_loading([grant.vhost for grant in grants]):
        return False
    return not VhostDay.objects.filter(asked.vhost_days(), STALE).exists()


def _order_reports(edition: Edition) -> None:
    """Queue a report for each of the edition's vhosts and formats."""
    schedule = edition.schedule
    options: dict[str, Any] = {
        "sections": [schedule.sections],
        "limit": str(schedule.limit),
        "filters": schedule.filters.splitlines(),
    }
    grants = [customers_grant(vhost) for vhost in find_vhosts(schedule)]
    grants = [grant for grant in grants if grant.since <= edition.last]
    with transaction.atomic():
        StoredReport.objects.bulk_create(
            StoredReport(
                edition=edition,
                vhost=grant.vhost,
                vhosts=making.list_first_days(Query([grant], edition.first, edition.last)),
                first=edition.first,
                last=edition.last,
                options=options,
                format=format,
            )
            for grant, format in product(grants, schedule.formats)
        )
        Edition.objects.filter(pk=edition.pk).update(state=Edition.State.MAKING)
