"""Which of a name's earlier hits go along when it moves to another vhost, and whose the others were.

`Route.since` is the moment before which hits are withheld, in “unassigned”. The name's tenures say whose those were.
"""

from collections import defaultdict
from datetime import datetime

from django.db.models import Exists, OuterRef
from django.utils import timezone

from customers import holdings
from customers.holdings import Holding
from customers.models import Tenure, Vhost
from customers.models.handover import SLIP_TIME
from ingest.formats.times import FIRST
from ingest.models import Route


def withheld_until(since: datetime | None, old: Vhost, to: Vhost) -> datetime | None:
    """A name or a folder takes along only those hits that its new vhost's customer could already see."""
    if old.holder not in (None, to.holder):
        return timezone.now()
    return max(filter(None, [since, old.visible_at]), default=None)


def routes_to_reclaim() -> set[int]:
    """Find the routes whose withheld hits were last those of their vhost's own customer, who sees all its days."""
    later = Tenure.objects.filter(name=OuterRef("name"), pk__gt=OuterRef("pk"))
    latest = Tenure.objects.filter(name=OuterRef("name"), customer=OuterRef("vhost__holder")).exclude(Exists(later))
    routes = Route.objects.filter(Exists(latest), since__isnull=False, vhost__visible_from=None)
    return set(routes.values_list("pk", flat=True))


def record_moves(moves: list[tuple[Route, Vhost]]) -> dict[int, datetime | None]:
    """Record whose these names were, as they go to these vhosts. Return the `since` that each route is to have."""
    vhosts = {vhost for route, to in moves for vhost in (route.vhost, to)}
    held = holdings.find_by_vhost(vhosts)
    stored = list(Tenure.objects.filter(name__in=[route.name for route, _ in moves]))
    tenures: dict[str, list[Tenure]] = defaultdict(list)
    for tenure in stored:
        tenures[tenure.name].append(tenure)

    sinces = {}
    for route, to in moves:
        own, since = tenures[route.name], route.since
        if to != route.vhost:
            since = withheld_until(route.since, route.vhost, to)
            own += _tenures_on_leaving(route, held[route.vhost_id])
        sinces[route.pk] = _take_back(own, since, to, held[to.pk])

    Tenure.objects.filter(pk__in=[tenure.pk for tenure in stored]).delete()
    kept = [tenure for own in tenures.values() for tenure in own]
    for tenure in kept:
        tenure.pk = None  # new ids keep each name's tenures in their order
    Tenure.objects.bulk_create(kept)
    return sinces


def _tenures_on_leaving(route: Route, held: list[Holding]) -> list[Tenure]:
    """Return whose the name's hits have been in the vhost that it leaves."""
    now, old = timezone.now(), route.vhost
    if old.holder is None or (route.since and now - route.since < SLIP_TIME):
        return []  # it was nobody's, or came there just now by a slip
    stretches = [(holding.customer_id, holding.start, holding.end) for holding in held]
    if held and held[0].start:
        stretches.insert(0, (None, None, held[0].start))
    tenures = []
    for customer_id, start, end in stretches:
        start = max(filter(None, [start, route.since]), default=None)
        end = min(end or now, now)
        if (start or FIRST) < end:
            tenures.append(Tenure(name=route.name, left_vhost=old.pk, customer_id=customer_id, start=start, end=end))
    return tenures


def _take_back(tenures: list[Tenure], since: datetime | None, to: Vhost, held: list[Holding]) -> datetime | None:
    """Return `since` less the time that is the new vhost's own, and take that time off the name's tenures."""
    if tenures and tenures[-1].left_vhost == to.pk:  # it returns, and is as it was
        while tenures and tenures[-1].left_vhost == to.pk:
            since = tenures.pop().start
        return since
    if not (tenures and to.holder and tenures[-1].customer_id == to.holder):
        return since
    latest, start = tenures[-1], to.held_since()
    # In the days of the vhost's earlier customers, these hits would be exported, erased and billed as theirs.
    if start and (latest.start or FIRST) < start and any(each.customer_id != to.holder for each in held):
        latest.end = min(latest.end, start)
        return start
    return tenures.pop().start
