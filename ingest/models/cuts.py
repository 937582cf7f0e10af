"""How each vhost's stored days are cut. This is what was applied, and may lag behind the vhost's time zone."""

from collections import defaultdict
from collections.abc import Collection, Iterable
from datetime import date, timedelta
from zoneinfo import ZoneInfo

from django.db import models

from customers.models import Vhost
from ingest.zones import offsets
from ingest.zones.calendars import Calendar


class ZoneRules(models.Model):
    """One version of a time zone's rules. With a copy here, every machine cuts alike, and an update shows."""

    name = models.CharField(max_length=64)
    content = models.BinaryField()  # its TZif file, or empty if the version is unknown

    @classmethod
    def get_current(cls, name: str) -> "ZoneRules":
        """Get the rules that this machine has. Call this under `locks.ledger`."""
        return cls.objects.get_or_create(name=name, content=offsets.read_zone_file(name))[0]

    def parse(self) -> ZoneInfo:
        if not self.content:
            return offsets.load_zone(self.name)
        return offsets.parse_zone_file(self.name, bytes(self.content))


class Cut(models.Model):
    """The zone that a vhost's days are cut in. A vhost gets one with its first day."""

    vhost = models.OneToOneField(Vhost, models.CASCADE, primary_key=True, related_name="cut")
    rules = models.ForeignKey(ZoneRules, models.PROTECT, related_name="+")


class PinnedStart(models.Model):
    """A day that doesn't begin at its zone's midnight, because it or the day before it keeps an earlier cut."""

    pk = models.CompositePrimaryKey("vhost_id", "day")
    vhost = models.ForeignKey(Vhost, models.CASCADE, db_index=False, related_name="+")
    day = models.DateField()
    start = models.DateTimeField()


def load_calendars(vhost_ids: Collection[int], days: Iterable[date] | None = None) -> dict[int, Calendar]:
    """Load the vhosts' calendars, for all time or for these days and their neighbours. Equal ones are one object."""
    pins = PinnedStart.objects.filter(vhost__in=vhost_ids)
    if days is not None:
        pins = pins.filter(day__in={day + timedelta(step) for day in set(days) for step in range(-2, 3)})
    pinned: dict[int, dict[date, int]] = defaultdict(dict)
    for vhost_id, day, start in pins.order_by("day").values_list("vhost", "day", "start").iterator():
        pinned[vhost_id][day] = offsets.to_instant(start)

    cuts = dict(Cut.objects.filter(vhost__in=vhost_ids).values_list("vhost", "rules"))
    zones = {rules.pk: rules.parse() for rules in ZoneRules.objects.filter(pk__in=set(cuts.values()))}
    distinct: dict[object, Calendar] = {}
    calendars = {}
    for vhost_id, rules_id in cuts.items():
        likeness = (rules_id, tuple(pinned[vhost_id].items()))
        calendars[vhost_id] = distinct.setdefault(likeness, Calendar(zones[rules_id], pinned[vhost_id]))
    for vhost in Vhost.objects.filter(pk__in=set(vhost_ids) - cuts.keys()):
        calendars[vhost.pk] = Calendar(offsets.load_zone(vhost.zone))
    return calendars
