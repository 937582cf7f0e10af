"""Which vhost each logged name belongs to."""

from collections import defaultdict
from collections.abc import Iterable
from datetime import datetime

from django.conf import settings
from django.db import connection
from django.db.models import Q, QuerySet
from django.utils import timezone

from customers import names
from customers.models import Alias, EventPath, Tenure, Vhost
from customers.models import Rule as StoredRule
from customers.resolving import resolve
from ingest import locks
from ingest.days import sealed_days, staleness, undone_changes, visible_days
from ingest.days.staleness import array_literal, unassigned
from ingest.enrich.rules import Counting, Events, Rule, Rules
from ingest.formats.base import ERROR
from ingest.ledger import address_masks, tombstones, withheld_hits
from ingest.models import DailyList, DailySummary, Log, Portion, Route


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


def reconcile(*, strict: bool = False) -> None:
    """Bring routes in line with the vhosts as they are now, however those were changed.

    Be `strict` in the transaction that adds aliases: it raises ValidationError if one can't absorb a vhost exactly.
    """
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
                return reconcile(strict=strict)
        digests = {pk: rules.digest() for pk, rules in rules_of([*everyone.values(), *homes.values()]).items()}
        reclaimed = withheld_hits.routes_to_reclaim()
        changes = {}
        for pk, name, old, digest in routes:
            vhost = homes.get(name, everyone[old])
            if (vhost.pk, digests[vhost.pk]) != (old, digest) or pk in reclaimed:
                changes[pk] = vhost, digests[vhost.pk]
        if changes:
            changed = Route.objects.filter(pk__in=changes).select_related()
            with undone_changes.watch({(route.vhost_id, changes[route.pk][0].pk) for route in changed}):
                _apply([(route, *changes[route.pk]) for route in changed], reclaimed, strict)
            address_masks.mask_stored({vhost.pk for vhost, _ in changes.values() if vhost.masked})
        visible_days.reconcile(list(everyone.values()))
        # A vhost whose name has become another's alias has been merged into that one.
        if merged := [pk for pk, vhost in everyone.items() if homes.get(vhost.name, vhost) != vhost]:
            _delete_merged(Vhost.objects.filter(pk__in=merged))
    return None


def _apply(changes: list[tuple[Route, Vhost, str]], reclaimed: set[int], strict: bool) -> None:
    moves = [(route, vhost) for route, vhost, _ in changes if vhost != route.vhost or route.pk in reclaimed]
    if moves:
        arrivals = withheld_hits.record_moves(moves)
        _release([(route, vhost, arrivals[route.pk].since) for route, vhost in moves], strict=strict)
        for route, _ in moves:
            route.since = arrivals[route.pk].since
            route.given_at = arrivals[route.pk].given_at
        _compare_again([route for route, _ in moves])
    for route, vhost, digest in changes:
        route.vhost, route.rules = vhost, digest
    Route.objects.bulk_update(
        [route for route, _, _ in changes], ["vhost", "rules", "since", "given_at"], batch_size=500
    )
    staleness.make_days_stale([route.pk for route, _, _ in changes], Portion.objects.all())


def _compare_again(moved: list[Route]) -> None:
    """Two logs can hold the same traffic under two names, which shows once those are one site's."""
    logged = [route.name for route in moved]
    of_errors = Q(kind=ERROR) & (Q(vhost__in=logged) | Q(sites__overlap=logged))
    Log.objects.filter(Q(route_ids__overlap=[route.pk for route in moved]) | of_errors).reconsider()


def _release(moves: list[tuple[Route, Vhost, datetime | None]], *, strict: bool = False) -> None:
    """Have the old vhosts give up these routes' hits where they can. Each route has its new vhost and `since`."""
    withheld = {route.pk for route, _, since in moves if route.since or since}
    holding = unassigned() if withheld else None
    to_seal = [sealed_days.Move(route, to, holding if route.pk in withheld else None) for route, to, _ in moves]
    sealed_days.seal(to_seal, strict=strict)
    staleness.make_days_stale([route.pk for route, _, _ in moves], Portion.objects.all())


def _delete_merged(vhosts: QuerySet[Vhost]) -> None:
    """Delete merged vhosts, but for those with days that couldn't move. These stay under their own names."""
    merged = list(vhosts.exclude(pk__in=sealed_days.with_sealed_history(vhosts)).values_list("pk", flat=True))
    if merged:
        DailyList.objects.filter(vhost__in=merged).delete()
        DailySummary.objects.filter(vhost__in=merged).delete()
        Vhost.objects.filter(pk__in=merged).delete()


def transfer(route_ids: list[int]) -> None:
    """Let these names' withheld hits follow them to their vhosts."""
    with locks.ledger():
        routes = Route.objects.filter(pk__in=route_ids)
        _release([(route, route.vhost, None) for route in routes.exclude(since=None).select_related()])
        Tenure.objects.filter(name__in=routes.values("name")).delete()
        routes.update(since=None, given_at=None)
