"""Keeping from a new customer the stored days that hold hours of the earlier one, in whatever zone they are cut."""

from datetime import date, datetime

from customers.models import Vhost
from ingest.models import STALE, VhostDay
from ingest.models.cuts import load_calendars
from ingest.zones import offsets
from ingest.zones.calendars import ONE_DAY, Calendar


def find_first_day_from(calendar: Calendar, moment: datetime) -> date:
    """Find the first of a calendar's days that begins at this moment or later."""
    instant = offsets.to_instant(moment)
    day = moment.date() - 2 * ONE_DAY  # the calendar's zone can be over a day away from the moment's
    while calendar.start_of(day) < instant:
        day += ONE_DAY
    return day


def find_last_day_before(calendar: Calendar, moment: datetime) -> date:
    """Find the last of a calendar's days that has ended by this moment."""
    day = find_first_day_from(calendar, moment)
    if calendar.start_of(day) == offsets.to_instant(moment):
        return day - ONE_DAY
    return day - 2 * ONE_DAY


def reconcile(vhosts: list[Vhost]) -> None:
    """Bring each vhost's `first_whole_day` in line with the way that its days are cut. Hold `locks.ledger`."""
    starts = {vhost: start for vhost in vhosts if (start := vhost.held_since())}
    if not starts:
        return
    calendars = load_calendars([vhost.pk for vhost in starts])
    for vhost, start in starts.items():
        day = find_first_day_from(calendars[vhost.pk], start)
        if day != vhost.first_whole_day and not _has_old_summaries(vhost, day):
            # Staff may have chosen another start since the vhost was read.
            unchanged = Vhost.objects.filter(pk=vhost.pk, visible_from=vhost.visible_from, visible_at=vhost.visible_at)
            # Whoever is saving it holds its row and waits for the ledger, and will then come by here itself.
            if unchanged.select_for_update(no_key=True, skip_locked=True).exists():
                unchanged.update(first_whole_day=day)


def _has_old_summaries(vhost: Vhost, first_day: date) -> bool:
    """Say whether a day that would become visible still awaits its summary, and so may be cut in the old way."""
    if vhost.first_whole_day is None:
        return False
    return VhostDay.objects.filter(STALE, vhost=vhost, day__gte=first_day, day__lt=vhost.first_whole_day).exists()
