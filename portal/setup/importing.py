"""Customers and their vhosts, from a CSV or XLSX file. All of a file is stored, or none of it."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cache

from django.core.exceptions import ValidationError
from django.db import transaction

from customers import assigning, names
from customers.models import Alias, Customer, Vhost
from ingest import locks
from ingest.ledger import name_routes
from reports.business import sheets
from reports.business.sheets import BadFile, Row

MOST_VHOSTS = 20_000
_COLUMNS = {
    "customer": "customer|customername|client|clientname|account|company",
    "vhost": "vhosts?|virtualhosts?|hosts?|hostnames?|sites?|websites?|domains?|domainnames?",
    "aliases": "alias|aliases|serveralias",
    "zone": "timezone|zone|tz",
}


@dataclass
class Entry:
    place: str
    customer: str
    vhost: str
    aliases: list[str]
    zone: str


@dataclass
class Outcome:
    customers: int = 0
    vhosts: int = 0
    assigned: int = 0
    aliases: int = 0
    zones: int = 0
    ignored: list[str] = field(default_factory=list)

    def __str__(self) -> str:
        return (
            f"New customers: {self.customers:,}. New vhosts: {self.vhosts:,}. Known vhosts that get their customer: "
            f"{self.assigned:,}. New aliases: {self.aliases:,}. Changed time zones: {self.zones:,}."
        ) + f" Columns left out: {', '.join(self.ignored)}." * bool(self.ignored)


def take(name: str, data: bytes, *, preview: bool = False) -> Outcome:
    """It only adds. A vhost that another customer has is refused, as moving it hides its days."""
    outcome = Outcome()
    entries = list(_entries(name, data, outcome))
    if not 0 < len(entries) <= MOST_VHOSTS:
        raise BadFile(name, f"it has {len(entries):,} rows under its column names. Give from 1 to {MOST_VHOSTS:,}.")
    with locks.ledger():
        try:
            _store(entries, outcome)
            if not preview:
                name_routes.reconcile(strict=True)
        except ValidationError as error:
            raise BadFile(name, " ".join(error.messages)) from None
        if preview:
            transaction.set_rollback(True)
    return outcome


def _column(cell: object) -> str:
    word = re.sub(r"\(s\)|[\W_]", "", str(cell).lower())
    return next((name for name, spellings in _COLUMNS.items() if re.fullmatch(spellings, word)), "")


def _is_header(row: Row) -> bool:
    return {"customer", "vhost"} <= set(map(_column, row.cells))


def _entries(name: str, data: bytes, outcome: Outcome) -> Iterator[Entry]:
    found = [sheet.rows for sheet in sheets.read(name, data, "", _is_header) if any(map(_is_header, sheet.rows))]
    if not found:
        raise BadFile(name, "no row names the columns “customer” and “vhost”. Put one above the others.")
    for rows in found:
        start = next(n for n, row in enumerate(rows) if _is_header(row))
        header, columns = rows[start], list(map(_column, rows[start].cells))
        if twice := [column for column in _COLUMNS if columns.count(column) > 1]:
            raise BadFile(header.place, f"two columns could be the {twice[0]}. Rename or delete one.")
        outcome.ignored += [sheets.quoted(cell) for cell in header.cells if cell and not _column(cell)]
        for row in (row for row in rows[start + 1 :] if not _is_header(row)):
            if any(row.cells[len(columns) :]):
                raise BadFile(
                    row.place, "it has more cells than there are columns. Quote a name that holds a separator."
                )
            yield from _entries_in(row.place, dict(zip(columns, map(str, row.cells), strict=False)))


def _entries_in(place: str, cells: dict[str, str]) -> Iterator[Entry]:
    """A cell may list several names. A row without a vhost makes just its customer."""
    customer, zone = cells.get("customer", ""), cells.get("zone", "")
    vhosts, aliases = (_names_in(place, cells.get(column, ""), column) for column in ("vhost", "aliases"))
    if not (customer.isprintable() and 0 < len(customer) <= 200) or customer == sheets.FORMULA:
        raise BadFile(place, "it needs a customer's name, of up to 200 characters.")
    if zone and not (zone := _zones().get(zone.lower(), "")):
        raise BadFile(place, f"{sheets.quoted(cells['zone'])} is no time zone. Write it like Europe/Berlin.")
    if aliases and len(vhosts) != 1:
        raise BadFile(place, "a row with aliases needs just one vhost.")
    return (
        Entry(place, customer, vhost, [each for each in aliases if each != vhost], zone) for vhost in vhosts or [""]
    )


def _names_in(place: str, cell: str, column: str) -> list[str]:
    found = [names.normalise(re.sub(r"(?i)^https?://|/$", "", each)) for each in re.findall(r"[^\s,;|]+", cell)]
    for name in found:
        if not (names.is_valid(name) or (column == "aliases" and names.is_wildcard(name))) or name == names.UNASSIGNED:
            raise BadFile(place, f"{sheets.quoted(name)} is not a host name. Write it like shop.example.com or xn--….")
    return found


@cache
def _zones() -> dict[str, str]:
    return {zone.lower(): zone for zone in names.zones()}


def _store(entries: list[Entry], outcome: Outcome) -> None:
    customers = {customer.name.lower(): customer for customer in Customer.objects.all()}
    new = {each.customer.lower(): Customer(name=each.customer) for each in reversed(entries)}
    new = {key: customer for key, customer in new.items() if key not in customers}
    outcome.customers, customers = len(Customer.objects.bulk_create(new.values())), customers | new
    vhosts = {vhost.name: vhost for vhost in Vhost.objects.select_related("customer")}
    aliases = dict(Alias.objects.values_list("name", "vhost__name"))
    changed: dict[str, Vhost] = {}
    zones: dict[str, str] = {}
    for entry in (each for each in entries if each.vhost):
        name, customer = aliases.get(entry.vhost, entry.vhost), customers[entry.customer.lower()]
        vhost = changed[name] = vhosts.setdefault(name, Vhost(name=name))
        if vhost.customer not in (None, customer):
            raise BadFile(entry.place, f"{vhost} belongs to {vhost.customer}. Move it in the admin, if you mean to.")
        if entry.zone and zones.setdefault(name, entry.zone) != entry.zone:
            raise BadFile(entry.place, f"an earlier row gives {vhost} another time zone.")
        outcome.vhosts += not (vhost.pk or vhost.customer)
        outcome.assigned += bool(vhost.pk and not vhost.customer)
        outcome.zones += bool(vhost.pk and entry.zone and entry.zone != vhost.time_zone)
        vhost.customer, vhost.time_zone = customer, entry.zone or vhost.time_zone
    added, in_use = [], {*aliases.values(), *changed, *(name for name, vhost in vhosts.items() if vhost.holder)}
    for entry, alias in [(each, alias) for each in entries for alias in each.aliases]:
        vhost = changed[aliases.get(entry.vhost, entry.vhost)]
        if alias in in_use or aliases.get(alias, vhost.name) != vhost.name:
            raise BadFile(entry.place, f"{alias} is another vhost's name. To join two vhosts, merge them in the admin.")
        if alias not in aliases:
            aliases[alias] = vhost.name
            added.append((alias, vhost))
    assigning.save_all(list(changed.values()), added)
    outcome.aliases = len(added)
