"""Ordering a report for the archive, making it, and deciding who may read it."""

import logging
import math
import uuid
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from datetime import date, timedelta
from typing import Any

from django.conf import settings
from django.db import InterfaceError, OperationalError, connection, transaction
from django.db.models import Count, F, OuterRef, Q, QuerySet, Subquery, Sum
from django.utils import timezone
from django.utils.translation import gettext as _
from django.utils.translation import gettext_lazy

from customers.access import Grant, Reader, UnknownVhost, customers_grant, guard, visible_vhosts
from customers.models import User, Vhost
from ingest.files.remote import Unreachable, in_our_words
from ingest.ledger import manifest
from ingest.models import DailySummary, Unlisted, data_store
from reports.engine import gaps, limits, query
from reports.engine.query import Query
from reports.models import StoredReport
from reports.output import renderers
from reports.output.renderers import Format

logger = logging.getLogger(__name__)
LONG_WORK = 15_000_000  # about what five seconds hold, in the units of `is_long`
MOST_PENDING = 10  # of one person
MOST_ATTEMPTS = 3
LONGER = 15  # times as long as a request may take
State = StoredReport.State

# Staff order these in the admin. They are no formats that a reader can ask for.
_ZIP = renderers.Format("", "zip", "application/zip", "", of_detail=True, is_export=True)
EXPORTS = {
    "vhost-export": replace(_ZIP, title=gettext_lazy("All of the sites"), writer="reports.archive.exports:of_vhosts"),
    "customer-export": replace(
        _ZIP, title=gettext_lazy("All of a customer"), writer="reports.archive.exports:of_customer"
    ),
}


def format_of(stored: StoredReport) -> renderers.Format:
    return EXPORTS.get(stored.format) or renderers.format_named(stored.format)


def is_long(asked: Query, format: Format) -> bool:
    """A rough guess from the summaries. A unit of work is about one request, counted for one section."""
    if format.streams:
        return False
    size = DailySummary.objects.filter(asked.vhost_days()).aggregate(requests=Sum("requests"), days=Count("day"))
    requests, sections = size["requests"] or 0, len(asked.kinds())
    counting = requests * (5 + sections / 5 if asked.filters or asked.by or format.of_detail else sections / 20)
    writing = min(asked.limit, requests) * sections * (3000 if format.extension == "pdf" else 300)
    return bool(counting + writing + size["days"] * sections * 100 > LONG_WORK)


def order(author: User, asked: Query, options: dict[str, Any], format: str) -> StoredReport:
    if StoredReport.objects.filter(author=author, state__in=StoredReport.PENDING).count() >= MOST_PENDING:
        message = _("You have %(count)s reports that are still being made. Wait for one of them.")
        raise query.BadQuery(message % {"count": MOST_PENDING})
    return StoredReport.objects.create(
        author=author, vhosts=covered(asked), first=asked.first, last=asked.last, options=options, format=format
    )


def make_next() -> bool:
    """Call this under `Job.MAKE_REPORTS`: a report that is found running was then cut off, and starts again."""
    pending = StoredReport.objects.filter(state__in=StoredReport.PENDING)
    # Those that someone waits for go first, and their authors take turns.
    served = StoredReport.objects.filter(author=OuterRef("author"), made__isnull=False).order_by("-made").values("made")
    order = F("edition").asc(nulls_first=True), Subquery(served[:1]).asc(nulls_first=True), "created"
    stored = pending.order_by(*order).first()
    if stored is None:
        return False
    row, is_whole = StoredReport.objects.filter(pk=stored.pk), stored.format in EXPORTS
    row.update(state=State.RUNNING, attempts=F("attempts") + 1, percent=0)
    try:
        if stored.attempts >= MOST_ATTEMPTS:
            raise query.BadQuery(_("It was cut off several times. Try a shorter range or fewer sites."))
        with limits.within(limits.Allowance(math.inf if is_whole else LONGER * settings.REPORT_SECONDS)):
            _make(stored, row)
    except (query.BadQuery, UnknownVhost) as error:
        # One that can't be made again, as its detail is pruned, stays as it was: unless it must be masked.
        if stored.vhost and predates_mask(stored, stored.vhost):
            Unlisted.add(stored.key)
            row.update(key="")
            stored.key = ""
        row.update(
            state=State.DONE if stored.key else State.FAILED, message=str(error), made=timezone.now(), attempts=0
        )
    except (OperationalError, InterfaceError):
        raise  # it starts again when the database is back
    except Exception as error:
        if isinstance(outage := in_our_words(error), Unreachable):
            row.update(state=State.WAITING, attempts=stored.attempts)
            raise outage from None
        logger.exception("Report %s failed", stored.pk)
        row.update(state=State.FAILED, message=_("Daybook failed to make it. The worker’s log says why."))
    return True


def readable_by(user: Reader) -> QuerySet[StoredReport]:
    """Those that `may_read` must still pass."""
    if user.sees_all_reports:
        return StoredReport.objects.all()
    own = Q(author=user) if isinstance(user, User) else Q()
    return StoredReport.objects.filter(own | Q(vhost__in=visible_vhosts(user))).exclude(format__in=EXPORTS)


def may_read(user: Reader, stored: StoredReport) -> bool:
    """It takes access to all of the report's vhosts, for all of the days in it."""
    if user.sees_all_reports:
        return True
    try:
        by_name = {grant.vhost.name: grant for grant in guard(user, stored.vhosts)}
    except UnknownVhost:
        return False
    return all(
        covers(by_name.get(name) or guard(user, [name])[0], stored, first) for name, first in stored.vhosts.items()
    )


def is_for_its_customer(stored: StoredReport) -> bool:
    """Whether a scheduled one has only days that its vhost's present customer may see."""
    return bool(stored.vhost and str(customers_grant(stored.vhost).since) <= min(stored.vhosts.values()))


def predates_mask(stored: StoredReport, vhost: Vhost) -> bool:
    return bool(stored.key and vhost.masked_at and not (stored.made and stored.made > vhost.masked_at))


def covers(grant: Grant, stored: StoredReport, first: str) -> bool:
    holds_addresses = format_of(stored).streams or predates_mask(stored, grant.vhost)
    return grant.since <= date.fromisoformat(first) and (grant.raw or not holds_addresses)


def delete(stored: StoredReport) -> None:
    with transaction.atomic():
        for key in StoredReport.objects.select_for_update().filter(pk=stored.pk).values_list("key", flat=True):
            Unlisted.add(*filter(None, [key]))
        stored.delete()


def prune(*, dry_run: bool = False) -> int:
    """Delete those that are older than the operator keeps, and say how many."""
    days = min(settings.KEEP_DAYS["reports"], 36_500)
    old = StoredReport.objects.filter(
        created__lt=timezone.now() - timedelta(days), state__in=[State.DONE, State.FAILED]
    )
    found = list(old.exclude(edition__state="making")) if days else []
    for stored in [] if dry_run else found:
        delete(stored)
    return len(found)


def query_of(stored: StoredReport) -> Query:
    if stored.vhost:
        grants = [customers_grant(stored.vhost)]
    elif stored.author:
        grants = guard(stored.author, stored.vhosts)
        grants = [replace(grant, exported_for=stored.customer) for grant in grants]
    else:
        raise query.BadQuery(_("The person who asked for it has no login any more."))
    return query.parse(grants, str(stored.first), str(stored.last), **stored.options)


def _make(stored: StoredReport, row: QuerySet[StoredReport]) -> None:
    asked, begun = query_of(stored), timezone.now()
    shown = [gap.as_dict() for gap in gaps.of(asked)]
    format = format_of(stored)
    key = f"reports/{stored.created:%Y/%m}/{uuid.uuid4().hex}.{format.extension}"
    manifest.require_own_store()
    Unlisted.add(key)
    # The report is read in one transaction, whose writes nobody would see. Another thread has another connection.
    with ThreadPoolExecutor(1) as aside:
        try:
            made = renderers.produce(
                asked, format, lambda done, total: aside.submit(row.update, percent=95 * done // total).result()
            )
        finally:
            aside.submit(lambda: connection.close())
    facts: dict[str, Any] = {"key": key, "size": 0, "file_name": format.file_name(asked)}

    def blocks() -> Iterator[bytes]:
        while block := made.read(1 << 20):  # it may be a stream, which can't tell its size
            facts["size"] += len(block)
            yield block

    with made:
        data_store().write(key, blocks())
    with transaction.atomic():
        facts |= {"vhosts": covered(asked), "made": begun, "gaps": shown}
        if row.update(state=State.DONE, percent=100, attempts=0, message="", **facts):
            Unlisted.keep(key)
            Unlisted.add(*filter(None, [stored.key]))


def covered(asked: Query) -> dict[str, str]:
    return {grant.vhost.name: max(grant.since, asked.first).isoformat() for grant in asked.grants}
