"""Record whose each vhost was, and who was on which team, as far as the vhosts and the audit log tell.

Where they don't tell, a stretch of time stays no known customer's: a guess could export it to the wrong one.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from datetime import date, datetime, time, timedelta
from typing import Any
from zoneinfo import ZoneInfo

from django.conf import settings
from django.db import migrations
from django.utils import timezone

NOBODY = "no customer"
GAVE = re.compile(r"Gave to (?P<customer>.+): (?P<vhosts>[^ ]+(?:, [^ ]+)*)")
SAVED = re.compile(
    r"(?:Added|Changed) the vhost (?P<vhosts>[^ ]+): (?:.*? Now )?of (?P<customer>.+?)"
    r"(?:, visible from (?P<visible_from>\d{4}-\d\d-\d\d))?(?:, masked)?"
)
ADDED_USER = re.compile(r"(?P<email>[^ ]+) is (?:owner|teammate) at (?P<customer>.+), and sees (?P<vhosts>.+)\.")
REMOVED = re.compile(r"Removed (?P<email>[^ ]+) at (?P<customer>.+)")
ACCEPTED = re.compile(r"Accepted an invitation as (?:owner|teammate) at (?P<customer>.+?)(?:, only .*)?")
ADDED_CUSTOMER = re.compile(r"Added the customer (?P<customer>.+?): (?:not )?active.*")
Entry = tuple[datetime, str, str]  # its time, actor and text
Sighting = tuple[datetime, re.Match[str], bool]
CustomerFinder = Callable[[str, datetime], int | None]


def read_audit_log(apps: Any) -> tuple[list[Entry], CustomerFinder]:
    """Return the entries about access, and a function that finds the customer whom one of them names."""
    entries = apps.get_model("customers", "AuditEntry").objects.filter(kind="access").order_by("pk")
    entries = list(entries.values_list("time", "actor", "text"))
    ids: dict[str, int] = dict(apps.get_model("customers", "Customer").objects.values_list("name", "pk"))
    added = {found["customer"]: when for when, _, text in entries if (found := ADDED_CUSTOMER.fullmatch(text))}

    def find_customer(name: str, when: datetime) -> int | None:
        if name in added and when < added[name]:  # an earlier customer had the same name
            return None
        return ids.get(name)

    return entries, find_customer


def midnight(vhost: Any, day: date) -> datetime:
    return datetime.combine(day, time.min, ZoneInfo(vhost.time_zone or settings.TIME_ZONE))


def next_midnight(vhost: Any, moment: datetime) -> datetime:
    return midnight(vhost, moment.astimezone(ZoneInfo(vhost.time_zone or settings.TIME_ZONE)).date() + timedelta(1))


@dataclass
class Stretch:
    """A run of entries that name the same customer for a vhost."""

    name: str
    customer_id: int | None
    noted: datetime  # the midnight after the first entry, when the customer before it lost the vhost
    start: datetime | None
    end: datetime | None = None


def find_sightings(apps: Any, entries: list[Entry]) -> dict[str, list[Sighting]]:
    """Find for each vhost's name the entries that tell its customer, each with whether that is surely its first."""
    teams = Counter(apps.get_model("customers", "Membership").objects.values_list("user__email", flat=True))
    sightings: dict[str, list[Sighting]] = defaultdict(list)
    has_imported = False  # an import gives vhosts away without naming them
    is_whole = not settings.KEEP_DAYS["audit"]
    for when, _, text in entries:
        has_imported = has_imported or text.startswith("Imported ")
        found = GAVE.fullmatch(text) or SAVED.fullmatch(text) or ADDED_USER.fullmatch(text)
        if not found:
            continue
        # `adduser` lists all that the person sees, which may be several customers' vhosts.
        is_unclear = found.re is ADDED_USER and teams[found["email"].lower()] != 1
        for name in found["vhosts"].split(", "):
            is_first = is_whole and not has_imported and name not in sightings
            own = sightings[name]
            if not is_unclear:
                own.append((when, found, is_first))
    return sightings


def find_stretches(vhost: Any, sightings: list[Sighting], find_customer: CustomerFinder) -> list[Stretch]:
    stretches: list[Stretch] = []
    for when, found, is_first in sightings:
        name, tomorrow = found["customer"], next_midnight(vhost, when)
        if found.re is ADDED_USER and stretches and stretches[-1].name != NOBODY:
            continue  # that command takes no vhost from a customer
        if not stretches or stretches[-1].name != name:
            if stretches:
                stretches[-1].end = tomorrow
            stretches.append(Stretch(name, find_customer(name, when), tomorrow, None if is_first else tomorrow))
        if found.re is SAVED:
            day = found["visible_from"]
            stretches[-1].start = midnight(vhost, date.fromisoformat(day)) if day else None
    return stretches


def record_tenures(apps: Any, schema_editor: Any) -> None:
    Tenure, Vhost = apps.get_model("customers", "Tenure"), apps.get_model("customers", "Vhost")
    entries, find_customer = read_audit_log(apps)
    sightings = find_sightings(apps, entries)
    tenures = []
    for vhost in Vhost.objects.exclude(holder=None):
        held_since = vhost.visible_from and (vhost.visible_at or midnight(vhost, vhost.visible_from))
        stretches = find_stretches(vhost, sightings[vhost.name], find_customer)
        for stretch in stretches if held_since else []:
            if stretch.name == NOBODY or stretch.end is None:
                continue
            end = min(stretch.end, held_since)
            if stretch.start is None or stretch.start < end:
                tenures.append(Tenure(vhost=vhost, customer_id=stretch.customer_id, start=stretch.start, end=end))
        if vhost.customer_id is None:
            left = next_midnight(vhost, timezone.now())
            if stretches and stretches[-1].name == NOBODY:
                left = stretches[-1].noted
            tenures.append(Tenure(vhost=vhost, customer_id=vhost.holder, start=held_since, end=left))
    # Nothing tells whose a name's withheld hits were, but they were not its present customer's.
    for name, since in apps.get_model("ingest", "Route").objects.exclude(since=None).values_list("name", "since"):
        tenures.append(Tenure(name=name, end=since))
    Tenure.objects.bulk_create(tenures, 1000)


def record_affiliations(apps: Any, schema_editor: Any) -> None:
    Affiliation = apps.get_model("customers", "Affiliation")
    pairs = set(apps.get_model("customers", "Membership").objects.values_list("user", "customer"))
    users = dict(apps.get_model("customers", "User").objects.values_list("email", "pk"))
    entries, find_customer = read_audit_log(apps)
    for when, actor, text in entries:
        if found := REMOVED.fullmatch(text) or ADDED_USER.fullmatch(text) or ACCEPTED.fullmatch(text):
            email = found.groupdict().get("email", actor)
            pairs.add((users.get(email.lower()), find_customer(found["customer"], when)))
    known = [Affiliation(user_id=user, customer_id=customer) for user, customer in pairs if user and customer]
    Affiliation.objects.bulk_create(known, 1000)


class Migration(migrations.Migration):
    dependencies = [("customers", "0006_tenures"), ("ingest", "0011_sources_of_logs")]
    operations = [
        migrations.RunPython(record_tenures, migrations.RunPython.noop),
        migrations.RunPython(record_affiliations, migrations.RunPython.noop),
    ]
