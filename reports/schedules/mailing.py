"""An edition's mail: each vhost's headline figures, with the reports attached."""

from collections import defaultdict
from dataclasses import replace
from datetime import timedelta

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
from reports.models import Edition, Schedule, StoredReport
from reports.output.renderers import FORMATS, words
from reports.wording import units
from reports.wording.exceptions import BadQuery

TRIES = 5  # then a mail goes without the reports that fail
MOST_ATTACHED = 10 << 20  # bytes; beyond that, the mail only points to the archive


def send(edition: Edition) -> bool:
    """Says whether a mail went. After a failure it is tried again, less and less often."""
    schedule, row = edition.schedule, Edition.objects.filter(pk=edition.pk)
    reports = edition.reports.exclude(vhost=None).select_related("vhost").order_by("vhost__name", "format")
    vhosts = Vhost.objects.filter(customer=schedule.customer_id, customer__is_active=True)
    stored = list(reports.filter(vhost__in=vhosts) if schedule.customer_id else reports)
    stored = [each for each in stored if making.is_for_its_customer(each)]
    readers, refusals = _readers(schedule, stored), []
    if unmasked := [each.pk for each in stored if each.vhost and making.predates_mask(each, each.vhost)]:
        reports.filter(pk__in=unmasked).update(state=StoredReport.State.WAITING, attempts=0)
        return False
    try:
        failed = [each for each in stored if not each.key]
        if failed and (edition.failures < TRIES or len(failed) == len(stored)):
            reports.filter(key="").update(state=StoredReport.State.WAITING, attempts=0)
            raise BadQuery(f"The report on {failed[0].vhost} failed: {failed[0].message}")
        for theirs, addresses in readers.items():
            waiting = [each for each in addresses if each not in edition.sent_to]
            for address, refusal in deliver_to_each(_message(edition, theirs), waiting) if waiting else []:
                if refusal:
                    refusals.append(f"{address}: {refusal}")
                else:
                    edition.sent_to.append(address)
                    row.update(sent_to=edition.sent_to)
        if refusals:
            raise OSError(" ".join(refusals))
    except (OSError, BadQuery) as error:
        wait = timedelta(seconds=min(3600, 3 * settings.SWEEP_SECONDS * 2 ** min(edition.failures, 20)))
        row.update(error=str(error), failures=min(edition.failures + 1, 1000), retry=timezone.now() + wait)
        return False
    row.update(state=Edition.State.DONE, error="")
    return bool(readers)


def _readers(schedule: Schedule, stored: list[StoredReport]) -> dict[tuple[StoredReport, ...], list[str]]:
    """Each recipient gets what their login may read just now. One without a login was chosen by staff, and gets all."""
    logins = User.objects.in_bulk([address.lower() for address in schedule.recipients], field_name="email")
    readers = defaultdict(list)
    for address in schedule.recipients:
        if user := logins.get(address.lower()):
            seen = set(visible_vhosts(user).values_list("pk", flat=True))
            allowed = [
                each for each in stored if each.vhost_id in seen and (schedule.customer or user.sees_all_reports)
            ]
        else:
            allowed = stored if schedule.customer and not schedule.by_owner else []
        readers[tuple(allowed)].append(address)
    return {reports: addresses for reports, addresses in readers.items() if reports}


def staff_among(addresses: list[str]) -> list[str]:
    staff = {
        email.lower()
        for email in User.objects.filter(sees_all_reports=True, is_active=True).values_list("email", flat=True)
    }
    return [address for address in addresses if address.lower() in staff]


def _message(edition: Edition, theirs: tuple[StoredReport, ...]) -> EmailMessage:
    stored, failed = [each for each in theirs if each.key], [each for each in theirs if not each.key]
    answers = [
        report.run(replace(making.query_of(each), sections=())) for each in {s.vhost: s for s in stored}.values()
    ]
    sites = [
        {
            "title": words.title(answer),
            "figures": [
                (units.COLUMNS[name].title, units.amount(answer.totals[name], name)) for name in units.HEADLINE
            ],
            "notes": answer.shortfalls.notes(),
        }
        for answer in answers
    ]
    scope = words.scope(answers[0]) if answers else []
    attached = sum(each.size for each in stored) <= MOST_ATTACHED
    link = settings.PUBLIC_URL and settings.PUBLIC_URL + reverse("archive")
    context = {"scope": scope, "sites": sites, "failed": failed, "attached": attached, "link": link}
    subject = " ".join(str(edition).split())
    if failed or any(answer.shortfalls.gaps or answer.shortfalls.pending_days for answer in answers):
        subject = _("%(subject)s (incomplete)") % {"subject": subject}
    # Should a crash right after sending have it sent again, mail programs know it by this and show it once.
    headers = {"Message-ID": f"<{edition.token}@daybook.invalid>", "Auto-Submitted": "auto-generated"}
    message = EmailMessage(subject, render_to_string("mail/edition.txt", context), headers=headers)
    for each in stored if attached else []:
        message.attach(each.file_name, data_store().read(each.key), FORMATS[each.format].content_type.partition(";")[0])
    return message
