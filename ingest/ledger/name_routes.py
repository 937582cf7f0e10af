"""Which vhost each logged name belongs to."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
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
from ingest.enrich.rules import Counting, CountingRule, EventParameters, Rules
from ingest.formats.base import ERROR
from ingest.gaps import origins
from ingest.ledger import address_masks, tombstones, withheld_hits
from ingest.models import DailyList, DailySummary, Log, Portion, Route


def load_rules(vhosts: Iterable[Vhost]) -> dict[int, Rules]:
    """Load all that each vhost's summaries depend on. A vhost's own rules come before those for every vhost."""
    by_id = {vhost.pk: vhost for vhost in vhosts}
    aliases = defaultdict(list)
    for vhost_id, name in Alias.objects.filter(vhost__in=by_id).values_list("vhost", "name"):
        aliases[vhost_id].append(name)
    rules = defaultdict(list)  # those for every vhost are under None
    for rule in StoredRule.objects.filter(Q(vhost__in=by_id) | Q(vhost=None)):
        rules[rule.vhost_id].append(CountingRule(rule.kind, rule.pattern, rule.replacement))
    events = {
        each.vhost_id: EventParameters(
            each.path, each.action, each.platform, each.device, each.user, each.value_names()
        )
        for each in EventPath.objects.filter(vhost__in=by_id)
    }

    databases = settings.PLACES_MMDB, settings.ASN_MMDB
    loaded = {}
    for pk, vhost in by_id.items():
        counting = Counting((*rules[pk], *rules[None]), vhost.strict_bots, *databases, events.get(pk), vhost.masked)
        loaded[pk] = Rules((vhost.name, *aliases[pk]), counting)
    return loaded


def _hash_rules(vhosts: Iterable[Vhost]) -> dict[int, str]:
    return {pk: rules.digest() for pk, rules in load_rules(vhosts).items()}


class Router:
    """Gives names their routes during one load, and discovers vhosts up to that load's cap."""

    def __init__(self) -> None:
        self.discovered = 0  # vhosts
        self.turned_away = 0  # names past the cap
        self.erased = 0  # hits

    def routes_for(self, wanted: Iterable[str]) -> dict[str, int]:
        """Return the id of each name's route, and make those that are missing."""
        wanted = list(wanted)
        # A scanner can send thousands of names, too many for the ORM.
        with connection.cursor() as cursor:
            cursor.execute("SELECT name, id FROM ingest_route WHERE name = ANY(%s::text[])", [array_literal(wanted)])
            routes = dict(cursor.fetchall())
            new_names = [name for name in wanted if name not in routes]
            if new_names:
                vhosts = self.vhosts_for(new_names)
                digests = _hash_rules(vhosts.values())
                given = withheld_hits.find_recently_given(vhosts)
                vhost_ids = [vhost.pk for vhost in vhosts.values()]
                cursor.execute(
                    """INSERT INTO ingest_route (name, vhost_id, rules, given_at)
                       SELECT * FROM unnest(%s::text[], %s::bigint[], %s::text[], %s::timestamptz[])
                       RETURNING name, id""",
                    [list(vhosts), vhost_ids, [digests[pk] for pk in vhost_ids], [given.get(name) for name in vhosts]],
                )
                routes |= dict(cursor.fetchall())
        return routes

    def vhosts_for(self, wanted: list[str]) -> dict[str, Vhost]:
        """Find each name's vhost. An unknown name gets a new vhost or, past the cap, goes to “unassigned”."""
        vhosts = resolve(wanted)
        unknown = [name for name in wanted if name not in vhosts]
        room = max(0, settings.MAX_NEW_VHOSTS - self.discovered)
        admitted, turned_away = unknown[:room], unknown[room:]
        Vhost.objects.bulk_create([Vhost(name=name, discovered=True) for name in admitted], ignore_conflicts=True)
        vhosts |= resolve(admitted)
        if turned_away:
            vhosts |= dict.fromkeys(turned_away, unassigned())
        self.discovered += len(admitted)
        self.turned_away += len(turned_away)
        return vhosts


@dataclass(frozen=True)
class _Change:
    """A route that is out of date, with the vhost and the hash of rules that it is to have."""

    route: Route
    vhost: Vhost
    digest: str


def reconcile(*, strict: bool = False) -> None:
    """Bring routes in line with the vhosts as they are now, however those were changed.

    Be `strict` in the transaction that adds aliases: it raises ValidationError if one can't absorb a vhost exactly.
    """
    with locks.ledger():
        tombstones.lift()
        vhosts = Vhost.objects.in_bulk()
        routes = list(Route.objects.values_list("pk", "name", "vhost", "rules"))
        old_homes = {name: vhosts[vhost_id] for _, name, vhost_id, _ in routes}
        homes = _find_homes(old_homes, vhosts.values())
        if _pass_on_a_mask(old_homes, homes):
            reconcile(strict=strict)  # the vhosts that were read above are out of date
            return

        digests = _hash_rules([*vhosts.values(), *homes.values()])
        reclaimed = withheld_hits.routes_to_reclaim()
        outdated = {}
        for route_id, name, old_vhost_id, old_digest in routes:
            home = homes.get(name, old_homes[name])
            if home.pk != old_vhost_id or digests[home.pk] != old_digest or route_id in reclaimed:
                outdated[route_id] = home
        if outdated:
            changes = []
            for route in Route.objects.filter(pk__in=outdated).select_related():
                home = outdated[route.pk]
                changes.append(_Change(route, home, digests[home.pk]))
            with undone_changes.watch({(change.route.vhost_id, change.vhost.pk) for change in changes}):
                _apply(changes, reclaimed, strict)
            address_masks.mask_stored({home.pk for home in outdated.values() if home.masked})
        visible_days.reconcile(list(vhosts.values()))

        # A vhost whose name has become another's alias has been merged into that one.
        merged = [pk for pk, vhost in vhosts.items() if homes.get(vhost.name, vhost) != vhost]
        if merged:
            _delete_merged(Vhost.objects.filter(pk__in=merged))


def _find_homes(old_homes: dict[str, Vhost], vhosts: Iterable[Vhost]) -> dict[str, Vhost]:
    """Find the vhost that each logged name, and each vhost's own name, belongs to now.

    A name that has lost its vhost is discovered anew. One that was turned away to “unassigned” is left out.
    """
    homes = resolve([*old_homes, *(vhost.name for vhost in vhosts)])
    orphans = [name for name, old in old_homes.items() if name not in homes and old.name != names.UNASSIGNED]
    if orphans:
        homes |= Router().vhosts_for(orphans)
    return homes


def _pass_on_a_mask(old_homes: dict[str, Vhost], homes: dict[str, Vhost]) -> bool:
    """Mask the first unmasked vhost that gets a name from a masked one. Say whether there was such a vhost."""
    for name, old in old_homes.items():
        home = homes.get(name, old)
        if old.masked and not home.masked:
            Vhost.objects.filter(pk=home.pk).update(masked=True, masked_at=timezone.now())
            return True
    return False


def _apply(changes: list[_Change], reclaimed: set[int], strict: bool) -> None:
    """Save the changes of routes, and make their days stale in both their old and their new vhosts."""
    moves = []
    for change in changes:
        if change.vhost != change.route.vhost or change.route.pk in reclaimed:
            moves.append((change.route, change.vhost))
    if moves:
        arrivals = withheld_hits.record_moves(moves)
        _release([(route, vhost, arrivals[route.pk].since) for route, vhost in moves], strict=strict)
        for route, _ in moves:
            route.since = arrivals[route.pk].since
            route.given_at = arrivals[route.pk].given_at
        _compare_again([route for route, _ in moves])
        origins.reconsider_routes([route.pk for route, _ in moves])  # their gaps follow them

    for change in changes:
        change.route.vhost = change.vhost
        change.route.rules = change.digest
    routes = [change.route for change in changes]
    Route.objects.bulk_update(routes, ["vhost", "rules", "since", "given_at"], batch_size=500)
    staleness.make_days_stale([route.pk for route in routes], Portion.objects.all())


def _compare_again(moved: list[Route]) -> None:
    """Have these names' logs compared again. Two logs may hold the same traffic under names that are now one site's."""
    logged = [route.name for route in moved]
    of_errors = Q(kind=ERROR) & (Q(vhost__in=logged) | Q(sites__overlap=logged))
    Log.objects.filter(Q(route_ids__overlap=[route.pk for route in moved]) | of_errors).reconsider()


def _release(moves: list[tuple[Route, Vhost, datetime | None]], *, strict: bool = False) -> None:
    """Have the old vhosts give up these routes' hits where they can. Each route has its new vhost and `since`."""
    withheld = {route.pk for route, _, since in moves if route.since or since}
    unassigned_vhost = unassigned() if withheld else None  # the call makes that vhost, if it is missing
    to_seal = []
    for route, to, _ in moves:
        if route.pk in withheld:
            to_seal.append(sealed_days.Move(route, to, unassigned_vhost))
        else:
            to_seal.append(sealed_days.Move(route, to, None))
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
