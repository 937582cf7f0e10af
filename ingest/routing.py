"""Which vhost each logged name belongs to."""

from collections import defaultdict
from collections.abc import Iterable
from datetime import datetime

from django.conf import settings
from django.db import connection
from django.db.models import Q
from django.utils import timezone

from customers import names
from customers.models import Alias, EventPath, Vhost
from customers.models import Rule as StoredRule
from customers.resolving import resolve
from ingest import locks, masking, staleness
from ingest.erasure import tombstones
from ingest.models import DailyList, DailySummary, Portion, Route
from ingest.rules import Counting, Events, Rule, Rules
from ingest.staleness import array_literal, unassigned


def rules_of(vhosts: Iterable[Vhost]) -> dict[int, Rules]:
    """A vhost's own rules come before those for every vhost."""
    by_id = {vhost.pk: vhost for vhost in vhosts}
    aliases, rules = defaultdict(list), defaultdict(list)
    for vhost_id, name in Alias.objects.filter(vhost__in=by_id).values_list("vhost", "name"):
        aliases[vhost_id].append(name)
    for rule in StoredRule.objects.filter(Q(vhost__in=by_id) | Q(vhost=None)):
        rules[rule.vhost_id].append(Rule(rule.kind, rule.pattern, rule.replacement))
    events = {
        each.vhost_id: Events(each.path, each.action, each.platform, each.device, each.user, each.value_names())
        for each in EventPath.objects.filter(vhost__in=by_id)
    }
    databases = settings.PLACES_MMDB, settings.ASN_MMDB
    return {
        pk: Rules(
            vhost.zone,
            (vhost.name, *aliases[pk]),
            Counting((*rules[pk], *rules[None]), vhost.strict_bots, *databases, events.get(pk), vhost.masked),
        )
        for pk, vhost in by_id.items()
    }


class Router:
    """Gives names their routes during one load, and discovers vhosts up to that load's cap."""

    def __init__(self) -> None:
        self.discovered = 0
        self.turned_away = 0
        self.erased = 0  # hits

    def routes_for(self, wanted: Iterable[str]) -> dict[str, int]:
        """The id of each name's. A scanner can send thousands of names, too many for the ORM."""
        with connection.cursor() as cursor:
            cursor.execute(
                "SELECT name, id FROM ingest_route WHERE name = ANY(%s::text[])",
                [array_literal(wanted := list(wanted))],
            )
            routes = dict(cursor.fetchall())
            if new := [name for name in wanted if name not in routes]:
                vhosts = self.vhosts_for(new)
                digests = {pk: rules.digest() for pk, rules in rules_of(vhosts.values()).items()}
                cursor.execute(
                    """INSERT INTO ingest_route (name, vhost_id, rules)
                       SELECT * FROM unnest(%s::text[], %s::bigint[], %s::text[]) RETURNING name, id""",
                    [list(vhosts), [v.pk for v in vhosts.values()], [digests[v.pk] for v in vhosts.values()]],
                )
                routes |= dict(cursor.fetchall())
        return routes

    def vhosts_for(self, wanted: list[str]) -> dict[str, Vhost]:
        vhosts = resolve(wanted)
        unknown = [name for name in wanted if name not in vhosts]
        room = max(0, settings.MAX_NEW_VHOSTS - self.discovered)
        Vhost.objects.bulk_create([Vhost(name=name, discovered=True) for name in unknown[:room]], ignore_conflicts=True)
        vhosts |= resolve(unknown[:room])
        self.discovered += len(unknown[:room])
        self.turned_away += len(unknown[room:])
        return vhosts | dict.fromkeys(unknown[room:], unassigned()) if unknown[room:] else vhosts


def reconcile() -> None:
    """Bring routes in line with the vhosts as they are now, however those were changed."""
    with locks.ledger():
        tombstones.lift()
        everyone = Vhost.objects.in_bulk()
        routes = list(Route.objects.values_list("pk", "name", "vhost", "rules"))
        homes = resolve([*(name for _, name, _, _ in routes), *(vhost.name for vhost in everyone.values())])
        orphans = [name for _, name, old, _ in routes if name not in homes and everyone[old].name != names.UNASSIGNED]
        homes |= Router().vhosts_for(orphans) if orphans else {}
        for _, name, old, _ in routes:  # a name takes its mask along
            if everyone[old].masked and not (home := homes.get(name, everyone[old])).masked:
                Vhost.objects.filter(pk=home.pk).update(masked=True, masked_at=timezone.now())
                return reconcile()
        digests = {pk: rules.digest() for pk, rules in rules_of([*everyone.values(), *homes.values()]).items()}
        changes = {
            pk: (vhost, digests[vhost.pk])
            for pk, name, old, digest in routes
            if ((vhost := homes.get(name, everyone[old])).pk, digests[vhost.pk]) != (old, digest)
        }
        if changes:
            _apply([(route, *changes[route.pk]) for route in Route.objects.filter(pk__in=changes).select_related()])
        # A vhost whose name has become another's alias has been merged into that one.
        if merged := [pk for pk, vhost in everyone.items() if homes.get(vhost.name, vhost) != vhost]:
            DailyList.objects.filter(vhost__in=merged).delete()
            DailySummary.objects.filter(vhost__in=merged).delete()
            Vhost.objects.filter(pk__in=merged).delete()
    return None


def _apply(changes: list[tuple[Route, Vhost, str]]) -> None:
    moved = [route.pk for route, vhost, _ in changes if vhost != route.vhost]
    staleness.make_days_stale(moved, Portion.objects.all())
    for route, vhost, digest in changes:
        if vhost != route.vhost:
            route.since = withheld_until(route.since, route.vhost, vhost)
        route.vhost, route.rules = vhost, digest
    Route.objects.bulk_update([route for route, _, _ in changes], ["vhost", "rules", "since"], batch_size=500)
    staleness.make_days_stale([route.pk for route, _, _ in changes], Portion.objects.all())
    masking.mask_stored({vhost.pk for _, vhost, _ in changes if vhost.masked})


def withheld_until(since: datetime | None, old: Vhost, to: Vhost) -> datetime | None:
    """A name takes along only those hits that its new vhost's customer could already see."""
    if old.holder not in (None, to.holder):
        return timezone.now()
    return max(filter(None, [since, old.visible_at]), default=None)


def transfer(route_ids: list[int]) -> None:
    """Let these names' withheld hits follow them to their vhosts."""
    with locks.ledger():
        staleness.make_days_stale(route_ids, Portion.objects.all())
        Route.objects.filter(pk__in=route_ids).update(since=None)
