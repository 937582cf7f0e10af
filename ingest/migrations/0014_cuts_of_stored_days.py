"""Record how the stored days were cut, and have those summarised again that Polars' own zone rules cut wrongly."""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Iterator
from datetime import UTC, date, datetime, time, timedelta
from functools import cache
from typing import Any
from zoneinfo import ZoneInfo, available_timezones

import polars as pl
from django.conf import settings
from django.db import migrations

SUMMARY_VERSION = 2
ONE_DAY = timedelta(1)
MAKE_STALE = """
INSERT INTO ingest_vhostday AS d (vhost_id, day, generation, summarised) SELECT %s, unnest(%s::date[]), 1, 0
ON CONFLICT (vhost_id, day) DO UPDATE SET generation = d.generation + 1
"""


def record_cuts(apps: Any, schema_editor: Any) -> None:
    Route, VhostDay = apps.get_model("ingest", "Route"), apps.get_model("ingest", "VhostDay")
    ZoneRules, Cut = apps.get_model("ingest", "ZoneRules"), apps.get_model("ingest", "Cut")
    default_zones = Counter[str]()
    for vhost in apps.get_model("customers", "Vhost").objects.all():
        # This process may have another TIME_ZONE than the one that cut the days. The routes' hashes tell which it was.
        likely = [vhost.time_zone or settings.TIME_ZONE, *default_zones]
        routes = Route.objects.filter(vhost=vhost)
        zone = likely[0]
        if digests := set(routes.values_list("rules", flat=True)):
            for rules in describe_rules(apps, vhost):
                if found := find_zone(digests, rules, likely):
                    zone = found
                    routes.filter(rules=make_digest(zone, *rules)).update(rules=make_digest(*rules))
                    if not vhost.time_zone:
                        default_zones[zone] += 1
                    break
        if days := list(VhostDay.objects.filter(vhost=vhost).values_list("day", flat=True)):
            Cut.objects.create(vhost=vhost, rules=ZoneRules.objects.get_or_create(name=zone, content=b"")[0])
            mend_days(apps, schema_editor, vhost, zone, days)
    if default_zones:
        apps.get_model("ingest", "Installation").objects.update(time_zone=default_zones.most_common(1)[0][0])


def describe_rules(apps: Any, vhost: Any) -> Iterator[tuple]:
    """Yield what a route's hash holds besides the zone: with this process's .mmdb files, and without any."""
    Rule = apps.get_model("customers", "Rule")
    names = (vhost.name, *vhost.aliases.order_by("name").values_list("name", flat=True))
    rules = []
    for owner in (vhost, None):
        rules += Rule.objects.filter(vhost=owner).order_by("pk").values_list("kind", "pattern", "replacement")
    events = None
    if path := apps.get_model("customers", "EventPath").objects.filter(vhost=vhost).first():
        values = tuple(dict.fromkeys(path.values.replace(",", " ").replace(";", " ").split()))
        events = (path.path, path.action, path.platform, path.device, path.user, values)
    for databases in dict.fromkeys([(settings.PLACES_MMDB, settings.ASN_MMDB), ("", "")]):
        yield names, (rules, vhost.strict_bots, *databases, vhost.masked), events


def make_digest(*parts: object) -> str:
    return hashlib.sha256(repr((SUMMARY_VERSION, *parts)).encode()).hexdigest()


@cache
def list_zones() -> list[str]:
    return sorted(available_timezones())


def find_zone(digests: set[str], rules: tuple, likely: list[str]) -> str | None:
    for zone in [*likely, *list_zones()]:
        if make_digest(zone, *rules) in digests:
            return zone
    return None


def mend_days(apps: Any, schema_editor: Any, vhost: Any, zone: str, days: list[date]) -> None:
    """Make stale the days on either side of a midnight that Polars put elsewhere, and pin what they hold so far."""
    PinnedStart = apps.get_model("ingest", "PinnedStart")
    wrong = find_wrong_midnights(zone, {*days, *(day + ONE_DAY for day in days)})
    if not wrong:
        return
    lists = apps.get_model("ingest", "DailyList").objects.filter(vhost=vhost, dimension="five_minutes_of_day")
    last_slots: dict[date, str] = defaultdict(str)
    for day, rows in lists.filter(day__in=[day - ONE_DAY for day in wrong]).values_list("day", "rows").iterator():
        last_slots[day] = max(row[:5] for row in rows.splitlines())
    pins = []
    for day, (used, right) in wrong.items():
        # A day that ended too late often lost that last hour. If it has nothing of it, the next day can have it all.
        surplus_from = f"{datetime.combine(day, time.min) - (used - right):%H:%M}"
        if used < right or last_slots[day - ONE_DAY] >= surplus_from:
            pins.append(PinnedStart(vhost=vhost, day=day, start=used))
    PinnedStart.objects.bulk_create(pins)
    schema_editor.execute(MAKE_STALE, [vhost.pk, sorted({*wrong, *(day - ONE_DAY for day in wrong)})])


def find_wrong_midnights(zone: str, days: set[date]) -> dict[date, tuple[datetime, datetime]]:
    """For each day that Polars began at the wrong instant, give that instant and the right one."""
    clocks = pl.Series(sorted(days)).cast(pl.Datetime("us"))

    def place(clocks: pl.Series) -> pl.Series:
        local = clocks.dt.replace_time_zone(zone, ambiguous="earliest", non_existent="null")
        return local.dt.convert_time_zone("UTC")

    hour = timedelta(hours=1)
    try:
        midnights = place(clocks).fill_null(place(clocks - hour) + hour)  # the clock may skip midnight
    except pl.exceptions.ComputeError:  # Polars doesn't know the zone, so it cut no day in it
        return {}
    wrong = {}
    for day, used in zip(sorted(days), midnights, strict=True):
        right = datetime.combine(day, time.min, ZoneInfo(zone)).astimezone(UTC)
        if used is not None and used != right:
            wrong[day] = used, right
    return wrong


class Migration(migrations.Migration):
    dependencies = [("ingest", "0013_cuts")]
    operations = [migrations.RunPython(record_cuts, migrations.RunPython.noop)]
