"""An edition's mail: each vhost's headline figures, with the reports attached."""

import smtplib
from collections.abc import Iterator
from copy import copy
from dataclasses import replace
from datetime import timedelta

from django.conf import settings
from django.core.mail import EmailMessage
from django.template.loader import render_to_string
from django.urls import reverse
from django.utils import timezone
from django.utils.translation import gettext as _

from customers.models import User
from ingest.models import data_store
from reports import report, units
from reports.archive import making
from reports.errors import BadQuery
from reports.models import Edition, StoredReport
from reports.renderers import FORMATS, words

MOST_ATTACHED = 10 << 20  # bytes; beyond that, the mail only points to the archive


def send(edition: Edition) -> bool:
    """Says whether a mail went. After a failure it is tried again, less and less often."""
    schedule, row = edition.schedule, Edition.objects.filter(pk=edition.pk)
    reports = edition.reports.exclude(vhost=None).select_related("vhost").order_by("vhost__name", "format")
    stored = list(reports.filter(vhost__customer=schedule.customer_id) if schedule.customer_id else reports)
    stored = [each for each in stored if making.is_for_its_customer(each)]
    recipients = schedule.recipients if schedule.customer_id else staff_among(schedule.recipients)
    refusals = []
    try:
        if failed := [each for each in stored if not each.key]:
            reports.filter(key="").update(state=StoredReport.State.WAITING, attempts=0)
            raise BadQuery(f"The report on {failed[0].vhost} failed: {failed[0].message}")
        if stored and (waiting := [each for each in recipients if each not in edition.sent_to]):
            for address, refusal in deliver_to_each(_message(edition, stored), waiting):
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
    return bool(stored and recipients)


def deliver_to_each(message: EmailMessage, addresses: list[str]) -> Iterator[tuple[str, str]]:
    """Each address, and why it failed if it did. One mail to them all would hide that some were refused."""
    for address in dict.fromkeys(addresses):
        own = copy(message)
        own.to = [address]
        try:
            _deliver(own)
            yield address, ""
        except OSError as error:
            yield address, str(error)


def _deliver(message: EmailMessage) -> None:
    """Raises an OSError that quotes nothing of the server's answer but its code, since that may repeat the login."""
    if not settings.MAIL_IS_SET:
        raise OSError("No mail server is set. Set EMAIL_URL.")
    try:
        message.send()
    except smtplib.SMTPException as error:
        raise OSError(f"The mail server refused ({getattr(error, 'smtp_code', type(error).__name__)}).") from None
    except OSError as error:
        raise OSError(f"The mail server can't be reached ({error.strerror or type(error).__name__}).") from None


def staff_among(addresses: list[str]) -> list[str]:
    staff = {
        email.lower()
        for email in User.objects.filter(sees_all_reports=True, is_active=True).values_list("email", flat=True)
    }
    return [address for address in addresses if address.lower() in staff]


def _message(edition: Edition, stored: list[StoredReport]) -> EmailMessage:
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
    attached = sum(each.size for each in stored) <= MOST_ATTACHED
    link = settings.PUBLIC_URL and settings.PUBLIC_URL + reverse("archive")
    context = {"scope": words.scope(answers[0]), "sites": sites, "attached": attached, "link": link}
    subject = " ".join(str(edition).split())
    if any(answer.shortfalls.gaps or answer.shortfalls.pending_days for answer in answers):
        subject = _("%(subject)s (incomplete)") % {"subject": subject}
    # Should a crash right after sending have it sent again, mail programs know it by this and show it once.
    headers = {"Message-ID": f"<{edition.token}@daybook.invalid>", "Auto-Submitted": "auto-generated"}
    message = EmailMessage(subject, render_to_string("mail/edition.txt", context), headers=headers)
    for each in stored if attached else []:
        message.attach(each.file_name, data_store().read(each.key), FORMATS[each.format].content_type.partition(";")[0])
    return message
