"""Which vhost each logged name belongs to, and which vhost-days a change makes stale."""

from collections import defaultdict
from collections.abc import Iterable
from datetime import date, datetime, timedelta
from typing import Any

import polars as pl
from django.conf import settings
from django.db import connection
from django.db.models import Case, F, Q, QuerySet, When
from django.db.models.functions import Now
from django.utils import timezone
from polars import col

from customers import names
from customers.models import Alias, EventPath, Vhost
from customers.models import Rule as StoredRule
from customers.resolving import resolve
from ingest import locks, masking
from ingest.erasure import tombstones
from ingest.models import STALE, DailyList, DailySummary, Portion, Portions, Route, VhostDay
from ingest.rules import Counting, Events, Rule, Rules

_INSTANT = pl.Datetime("us", "UTC")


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


def unassigned() -> Vhost:
    return Vhost.objects.get_or_create(name=names.UNASSIGNED)[0]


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
                "SELECT name, id FROM ingest_route WHERE name = ANY(%s::text[])", [_array(wanted := list(wanted))]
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
    make_days_stale(moved, Portion.objects.all())
    for route, vhost, digest in changes:
        if vhost != route.vhost:
            route.since = withheld_until(route.since, route.vhost, vhost)
        route.vhost, route.rules = vhost, digest
    Route.objects.bulk_update([route for route, _, _ in changes], ["vhost", "rules", "since"], batch_size=500)
    make_days_stale([route.pk for route, _, _ in changes], Portion.objects.all())
    masking.mask_stored({vhost.pk for _, vhost, _ in changes if vhost.masked})


def withheld_until(since: datetime | None, old: Vhost, to: Vhost) -> datetime | None:
    """A name takes along only those hits that its new vhost's customer could already see."""
    if old.holder not in (None, to.holder):
        return timezone.now()
    return max(filter(None, [since, old.visible_at]), default=None)


def transfer(route_ids: list[int]) -> None:
    """Let these names' withheld hits follow them to their vhosts."""
    with locks.ledger():
        make_days_stale(route_ids, Portion.objects.all())
        Route.objects.filter(pk__in=route_ids).update(since=None)


def make_days_stale(route_ids: list[int], portions: Portions) -> None:
    """Make stale the days on which these portions hold hits of these routes."""
    rows = pl.DataFrame(
        list(portions.perhaps_with(route_ids).values_list("day", "route_ids")) if route_ids else [],
        schema={"day": pl.Date, "route": pl.List(pl.Int64)},
        orient="row",
    )
    days, start = rows.explode("route").filter(col("route").is_in(route_ids)).unique(), col("day").cast(_INSTANT)
    make_stale(days.select("route", first=start, last=start + timedelta(1) - timedelta.resolution))


def make_stale(spans: pl.DataFrame) -> None:
    """Raise the generation of each vhost-day that a `route`'s hits from `first` to `last` fall on."""
    with connection.cursor() as cursor:
        cursor.execute(
            """SELECT r.id, r.since, v.id, coalesce(nullif(v.time_zone, ''), %s)
               FROM ingest_route r JOIN customers_vhost v ON v.id = r.vhost_id WHERE r.id = ANY(%s::bigint[])""",
            [settings.TIME_ZONE, _array(spans["route"].unique())],
        )
        schema: dict[str, Any] = {"route": pl.Int64, "since": _INSTANT, "vhost": pl.Int64, "zone": pl.String}
        spans = spans.join(pl.DataFrame(cursor.fetchall(), schema, orient="row"), on="route")
    if spans.is_empty():
        return
    if (withheld := spans.filter(col("first") < col("since"))).height:
        holding = unassigned()
        spans = spans.vstack(withheld.with_columns(vhost=pl.lit(holding.pk, pl.Int64), zone=pl.lit(holding.zone)))
    local = (
        own.with_columns(col("first", "last").dt.convert_time_zone(zone).dt.date())
        for (zone,), own in spans.partition_by("zone", as_dict=True).items()
    )
    days = pl.concat(local).select("vhost", day=pl.date_ranges("first", "last")).explode("day").unique().sort(pl.all())
    with connection.cursor() as cursor:
        cursor.execute(
            """INSERT INTO ingest_vhostday AS d (vhost_id, day, generation, summarised)
               SELECT *, 1, 0 FROM unnest(%s::bigint[], %s::date[])
               ON CONFLICT (vhost_id, day) DO UPDATE SET generation = d.generation + 1,
                   stale_since = CASE WHEN d.generation > d.summarised THEN d.stale_since ELSE now() END""",
            [_array(days["vhost"]), _array(days["day"])],
        )


def _array(values: Iterable[object]) -> str:
    """Of numbers, days or vhosts' names, which need no escapes. Postgres reads this far quicker than ARRAY[…]."""
    texts = pl.Series(values).cast(pl.String)
    return '{"' + texts.str.join('","').item() + '"}' if texts.len() else "{}"


def rebuild(vhosts: QuerySet[Vhost], first: date = date.min, last: date = date.max) -> None:
    """Make days stale, so that they are summarised again."""
    with locks.ledger():
        VhostDay.objects.filter(vhost__in=vhosts, day__range=(first, last)).update(
            generation=F("generation") + 1, stale_since=Case(When(STALE, then="stale_since"), default=Now())
        )
