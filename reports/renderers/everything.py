"""All that Daybook has of some vhosts or of a customer, in one zip file."""

import json
import tempfile
import zipfile
from collections.abc import Iterable
from dataclasses import replace
from datetime import date, timedelta
from itertools import chain
from typing import IO, Any

import polars as pl
from django.core.serializers.json import DjangoJSONEncoder

from customers import people
from customers.access import Grant, customers_grant
from customers.models import Customer
from ingest import packing, planning
from ingest.dimensions import STORED
from ingest.models import DailyList, DailySummary, VhostDay, data_store
from ingest.summariser import TOTALS
from reports.archive import making
from reports.errorlog.query import ErrorQuery, Sites
from reports.errorlog.search import Search
from reports.errors import BadQuery
from reports.models import BusinessFigure, Note, StoredReport
from reports.query import Query
from reports.renderers import detail, raw
from reports.sources import Progress

VERSION = 1


def of_vhosts(query: Query, file: IO[bytes], progress: Progress | None) -> None:
    _write(file, query.grants, {}, progress)


def of_customer(query: Query, file: IO[bytes], progress: Progress | None) -> None:
    """Fit to be handed over: it has only what the customer may see."""
    owners = {grant.vhost.customer for grant in query.grants}
    if len(owners) != 1 or not (customer := owners.pop()):
        raise BadQuery("The customer's vhosts have changed since. Order the export again.")
    write_customer(customer, file, progress)


def write_customer(customer: Customer, file: IO[bytes], progress: Progress | None = None) -> None:
    facts = {
        "customer": customer.name,
        "people": {each.user.email: people.describe(each) for each in customer.memberships.all()},
        "mails": list(customer.schedule_set.filter(by_owner=True).values("name", "frequency", "names", "recipients")),
    }
    _write(file, list(map(customers_grant, customer.vhosts.all())), facts, progress)


def _write(file: IO[bytes], grants: list[Grant], facts: dict[str, Any], progress: Progress | None) -> None:
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        vhosts = {}
        for done, grant in enumerate(grants, 1):
            vhosts[grant.vhost.name] = _add_vhost(archive, Query([grant], date.min, date.max))
            if progress:
                progress(done, len(grants))
        contents = {"daybook_export": VERSION, **facts, "vhosts": vhosts}
        archive.writestr("export.json", json.dumps(contents, cls=DjangoJSONEncoder, indent=1))


def _add_vhost(archive: zipfile.ZipFile, whole: Query) -> dict[str, Any]:
    """Returns its settings, and what there is to say of its files."""
    grant, days = whole.grants[0], whole.vhost_days()
    vhost, lacking = grant.vhost, []

    def add(name: str, blocks: Iterable[bytes]) -> None:
        with archive.open(f"{vhost.name}/{name}", "w", force_zip64=True) as member:
            member.writelines(blocks)

    def add_rows(name: str, rows: Iterable[object]) -> None:
        add(f"{name}.jsonl", (json.dumps(row, cls=DjangoJSONEncoder).encode() + b"\n" for row in rows))

    add_rows("totals", DailySummary.objects.filter(days).order_by("day").values("day", *TOTALS, "visitors", "hosts"))
    lists = DailyList.objects.filter(days, dimension__in=STORED).order_by("day", "dimension").iterator(100)
    add("lists.jsonl", map(_lines, lists))
    add_rows("figures", BusinessFigure.objects.filter(days).order_by("day", "name").values("day", "name", "value"))
    add_rows("notes", Note.objects.filter(days).values("day", "text"))
    plans = planning.plan(list(VhostDay.objects.filter(days)))
    if pruned := [unit.day for plan in plans for unit in plan.pruned_units]:
        lacking.append(f"Single requests are no longer kept for {max(pruned)} and before.")
    with tempfile.TemporaryFile() as requests:
        detail.write_parquet(replace(whole, first=max(pruned) + timedelta(1)) if pruned else whole, requests, None)
        requests.seek(0)
        add("requests.parquet", _blocks(requests))
    if grant.raw:
        if (gone := raw.last_day_gone(whole)) > date.min:
            lacking.append(f"Logs are no longer kept for {gone} and before.")
        add("access.log", _blocks(raw.opened(replace(whole, first=gone + timedelta(1)))))
        events = chain.from_iterable(Search(ErrorQuery(Sites([grant]))).in_order())
        add("errors.log", (f"{event}\n".encode() for event in events))
    else:
        lacking.append("Its addresses are masked, so its raw and error logs are left out.")
    for stored in StoredReport.objects.filter(vhost=vhost).exclude(key=""):
        if making.covers(grant, stored, min(stored.vhosts.values())):
            add(f"reports/{stored.pk.hex[:8]}-{stored.file_name}", [data_store().read(stored.key)])
    return {
        "time_zone": vhost.zone,
        "masked": vhost.masked,
        "aliases": list(map(str, vhost.aliases.all())),
        "rules": list(vhost.rules.values("kind", "pattern", "replacement")) if grant.staff else [],
        "lacking": lacking,
    }


def _lines(stored: DailyList) -> bytes:
    rows = packing.unpack_lists(stored.dimension, [stored.rows], packing.measures_of(stored.dimension))
    rows = rows.select(day=pl.lit(stored.day), list=pl.lit(stored.dimension)).join(rows, how="cross")
    return rows.write_ndjson().encode()


def _blocks(file: IO[bytes]) -> Iterable[bytes]:
    return iter(lambda: file.read(1 << 20), b"")
