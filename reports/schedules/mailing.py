"""An edition's mail: each vhost's headline figures, with the reports attached."""

from collections import defaultdict
from dataclasses import replace
from datetime import timedelta
from typing import Any

from django.conf import settings
from django.core.mail import EmailMessage
from django.template.loader import render_to_string
from django.urls import reverse
from django.utils import timezone
from django.utils.translation import gettext as _

from customers.access import visible_vhosts
from customers.mail import deliver_to_each
from customers.models import User, Vhost
from ingest.models import data_store
from reports.archive import making
from reports.engine import report
from reports.engine.report import Report
from reports.models import Edition, Schedule, StoredReport
from reports.output.renderers import FORMATS, words
from reports.wording import units
from reports.wording.exceptions import BadQuery

TRIES = 5  # then a mail goes without the reports that fail
MOST_ATTACHED = 10 << 20  # bytes; beyond that, the mail only points to the archive


def send(edition: Edition) -> bool:
    """Mail an edition, and say whether a mail went. After a failure it is tried again, less and less often."""
    stored = _find_reports(edition)
    recipients = _group_recipients(edition.schedule, stored)
    unmasked = [each.pk for each in stored if each.vhost and making.predates_mask(each, each.vhost)]
    if unmasked:  # they are made again first
        edition.reports.filter(pk__in=unmasked).update(state=StoredReport.State.WAITING, attempts=0)
        return False
    try:
        _retry_failed_reports(edition, stored)
        _deliver(edition, recipients)
    except (OSError, BadQuery) as error:
        _record_failure(edition, str(error))
        return False
    Edition.objects.filter(pk=edition.pk).update(state=Edition.State.DONE, error="")
    return bool(recipients)


def _find_reports(edition: Edition) -> list[StoredReport]:
    """Return the edition's reports, without those on sites or days that are no longer its customer's."""
    reports = edition.reports.exclude(vhost=None).select_related("vhost").order_by("vhost__name", "format")
    customer = edition.schedule.customer_id
    if customer:
        reports = reports.filter(vhost__in=Vhost.objects.filter(customer=customer, customer__is_active=True))
    return [stored for stored in reports if making.is_for_its_customer(stored)]


def _retry_failed_reports(edition: Edition, stored: list[StoredReport]) -> None:
    """Queue the failed reports again and raise BadQuery, unless it is time for the mail to go without them."""
    failed = [each for each in stored if not each.key]
    if not failed:
        return
    if edition.failures >= TRIES and len(failed) < len(stored):
        return
    edition.reports.exclude(vhost=None).filter(key="").update(state=StoredReport.State.WAITING, attempts=0)
    raise BadQuery(f"The report on {failed[0].vhost} failed: {failed[0].message}")


def _deliver(edition: Edition, recipients: dict[tuple[StoredReport, ...], list[str]]) -> None:
    """Mail each address that has not had the edition yet. Raise OSError at the end if any was refused."""
    refusals = []
    for reports, addresses in recipients.items():
        waiting = [address for address in addresses if address not in edition.sent_to]
        if not waiting:
            continue
        for address, refusal in deliver_to_each(_write_message(edition, reports), waiting):
            if refusal:
                refusals.append(f"{address}: {refusal}")
            else:
                edition.sent_to.append(address)
                Edition.objects.filter(pk=edition.pk).update(sent_to=edition.sent_to)
    if refusals:
        raise OSError(" ".join(refusals))


def _record_failure(edition: Edition, error: str) -> None:
    """Record the error and the time of the next try. The wait doubles with each failure, up to an hour."""
    seconds = 3 * settings.SWEEP_SECONDS * 2 ** min(edition.failures, 20)
    retry = timezone.now() + timedelta(seconds=min(3600, seconds))
    Edition.objects.filter(pk=edition.pk).update(error=error, failures=min(edition.failures + 1, 1000), retry=retry)


def _group_recipients(schedule: Schedule, stored: list[StoredReport]) -> dict[tuple[StoredReport, ...], list[str]]:
    """Group the schedule's addresses by the reports that they may get. Leave out those that may get none."""
    logins = User.objects.in_bulk([address.lower() for address in schedule.recipients], field_name="email")
    recipients = defaultdict(list)
    for address in schedule.recipients:
        allowed = _choose_allowed(schedule, logins.get(address.lower()), stored)
        if allowed:
            recipients[tuple(allowed)].append(address)
    return dict(recipients)


def _choose_allowed(schedule: Schedule, user: User | None, stored: list[StoredReport]) -> list[StoredReport]:
    """Return the reports that a recipient may get just now. `user` is their login, if they have one."""
    if user is None:
        # Only staff can add an address without a login to a customer's schedule, and it then gets all.
        if schedule.customer and not schedule.by_owner:
            return stored
        return []
    if not schedule.customer and not user.sees_all_reports:  # a schedule without a customer is for staff alone
        return []
    visible = set(visible_vhosts(user).values_list("pk", flat=True))
    return [each for each in stored if each.vhost_id in visible]


def find_staff_addresses(addresses: list[str]) -> list[str]:
    """Return those of the addresses that are the logins of active staff."""
    emails = User.objects.filter(sees_all_reports=True, is_active=True).values_list("email", flat=True)
    staff = {email.lower() for email in emails}
    return [address for address in addresses if address.lower() in staff]


def _write_message(edition: Edition, reports: tuple[StoredReport, ...]) -> EmailMessage:
    """Write the mail for those who get these reports. It has no recipient yet."""
    made = [stored for stored in reports if stored.key]
    failed = [stored for stored in reports if not stored.key]
    one_per_vhost = {stored.vhost: stored for stored in made}
    answers = [report.run(replace(making.rebuild_query(stored), sections=())) for stored in one_per_vhost.values()]
    is_attached = sum(stored.size for stored in made) <= MOST_ATTACHED
    context = {
        "scope": words.scope(answers[0]) if answers else [],
        "sites": [_describe_site(answer) for answer in answers],
        "failed": failed,
        "attached": is_attached,
        "link": settings.PUBLIC_URL + reverse("archive") if settings.PUBLIC_URL else "",
    }
    subject = " ".join(str(edition).split())  # a header may have no newline
    if failed or any(answer.shortfalls.gaps or answer.shortfalls.pending_days for answer in answers):
        subject = _("%(subject)s (incomplete)") % {"subject": subject}
    # Should a crash right after sending have it sent again, mail programs know it by this and show it once.
    headers = {"Message-ID": f"<{edition.token}@daybook.invalid>", "Auto-Submitted": "auto-generated"}
    message = EmailMessage(subject, render_to_string("mail/edition.txt", context), headers=headers)
    if is_attached:
        for stored in made:
            content_type = FORMATS[stored.format].content_type.partition(";")[0]
            message.attach(stored.file_name, data_store().read(stored.key), content_type)
    return message


def _describe_site(answer: Report) -> dict[str, Any]:
    figures = [(units.COLUMNS[name].title, units.amount(answer.totals[name], name)) for name in units.HEADLINE]
    return {"title": words.title(answer), "figures": figures, "notes": answer.shortfalls.notes()}
