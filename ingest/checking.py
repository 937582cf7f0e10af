"""The step "check": whether each server in service delivered the whole of each day that has ended."""

from datetime import UTC, date, datetime, time, timedelta

from django.db.models import F, Max, Min, Q, QuerySet
from django.utils import timezone

from customers.models import Vhost
from ingest import locks
from ingest.coverage import Coverage, Span
from ingest.formats.base import ACCESS
from ingest.models import EmptyLog, Log, Route, Server, ServerDay

SERVED_BEFORE = timedelta(30)  # a gap concerns the vhosts that the server served this long before
QUIET_FOR = timedelta(hours=24)  # the most that an empty log vouches for: until the next daily rotation
REACH = timedelta(8)  # how far back a new log can change a verdict
MOST_DAYS = 3700
State = ServerDay.State


def note_empty(server: Server, opened: datetime) -> bool:
    """Says whether looking at that file again could vouch for more time."""
    now = timezone.now()
    if opened <= now:
        EmptyLog.objects.update_or_create(server=server, opened=opened)
        if ServerDay.gaps().filter(server=server, lacks_until__gt=opened, lacks_from__lt=opened + QUIET_FOR).exists():
            Server.objects.filter(pk=server.pk).update(checked=None)
    return now < opened + QUIET_FOR


def open_gaps() -> QuerySet[ServerDay]:
    """Those that nobody has accepted."""
    return ServerDay.gaps().filter(note="")


def behind(instant: datetime, vhosts: list[Vhost]) -> list[str]:
    """A vhost's day may end within today, which has no verdict yet. These servers' logs have not reached its end."""
    if not _midnight(timezone.localdate()) < instant <= timezone.now():
        return []
    routes = Route.objects.filter(vhost__in=vhosts).values("pk")
    serving = Log.objects.filter(route_ids__overlap=routes, last_time__gt=instant - timedelta(2)).values("server")
    in_service = Q(periods=None) | Q(periods__end=None) | Q(periods__end__gte=instant)
    servers = Server.objects.filter(in_service, pk__in=serving).annotate(reach=Max("log__covers_until"))
    return list(servers.filter(reach__lt=instant - timedelta(minutes=10)).values_list("name", flat=True))


def check(*, again: bool = False) -> None:
    """Judge the days on which anything may have changed."""
    for pk in Server.objects.values_list("pk", flat=True):
        with locks.ledger():  # so that no load commits between reading its logs and noting when that was
            if server := Server.objects.select_for_update(no_key=True).filter(pk=pk).first():
                _check_server(server, again)


def _check_server(server: Server, again: bool) -> None:
    now = timezone.now()
    logs = Log.objects.filter(server=server, kind=ACCESS, forgotten=False, first_time__isnull=False)
    since = None
    if server.checked and not again:
        oldest = logs.filter(updated__gte=server.checked).aggregate(time=Min("first_time"))["time"]
        if timezone.localdate(server.checked) == timezone.localdate(now) and not _may_change(server, oldest):
            return
        since = timezone.localdate(min(oldest or server.checked, server.checked) - REACH)
    days = _judged(server, logs.aggregate(time=Min("covers_from"))["time"], since, now)
    stored = server.days.filter(day__gte=since or date.min)
    stored.exclude(day__in=[day.day for day in days]).delete()
    fields = ["state", "lacks_from", "lacks_until", "route_ids"]
    ServerDay.objects.bulk_create(
        days, 500, update_conflicts=True, unique_fields=["server", "day"], update_fields=fields
    )
    stored.filter(state=State.COMPLETE).exclude(note="").update(note="")
    Server.objects.filter(pk=server.pk).update(checked=now)


def _may_change(server: Server, oldest: datetime | None) -> bool:
    """A live log grows all day, and mostly changes nothing."""
    if oldest is None:
        return False
    days = server.days.filter(day__gte=timezone.localdate(oldest - REACH))
    return days.exclude(state=State.COMPLETE).exists() or not days.filter(day__lt=timezone.localdate(oldest)).exists()


def _judged(server: Server, first_line: datetime | None, since: date | None, now: datetime) -> list[ServerDay]:
    periods = list(server.periods.values_list("start", "end")) or [(None, None)]
    service = [Span(begin, end or now) for start, end in periods if (begin := start or first_line)]
    if not service:
        return []
    today = timezone.localdate(now)
    first = max(timezone.localdate(min(service).start), since or date.min, today - timedelta(MOST_DAYS))
    whole = Span(_midnight(first) - SERVED_BEFORE, now)
    logs = Log.objects.filter(server=server, forgotten=False, last_time__gte=whole.start)
    rows = logs.values_list("covers_from", "covers_until", F("hits") - F("repeated"), "route_ids")
    spans = [(Span(start, end), hits, routes) for start, end, hits, routes in rows if start and end]
    quiet = [Span(each.opened, min(each.seen, each.opened + QUIET_FOR)) for each in server.empty_logs.all()]
    coverage, days = Coverage.of([row[:2] for row in spans], quiet, whole), []
    for day in (first + timedelta(n) for n in range((today - first).days)):
        span = Span(_midnight(day), _midnight(day + timedelta(1)))
        if not (due := [part for period in service if (part := period.within(span)).length]):
            continue
        days.append(judged := ServerDay(server=server, day=day, state=State.COMPLETE))
        if lacking := [hole for part in due for hole in coverage.lacking(part)]:
            judged.state = State.MISSING if lacking == due else State.PARTIAL
            judged.lacks_from, judged.lacks_until = min(lacking).start, max(hole.end for hole in lacking)
            recent = (
                routes for log, _, routes in spans if log.end >= span.start - SERVED_BEFORE and log.start < span.end
            )
            judged.route_ids = sorted(set().union(*recent))
    return days


def _midnight(day: date) -> datetime:
    return datetime.combine(day, time.min, timezone.get_default_timezone()).astimezone(UTC)
