"""Telling the operator of each incident, once by mail and once by webhook."""

import json
import logging
import urllib.request
from collections.abc import Callable
from datetime import timedelta
from http.client import HTTPException

from django.conf import settings
from django.core.mail import EmailMessage
from django.urls import reverse
from django.utils import timezone

from customers.mail import deliver_to_each
from ingest import locks
from ingest.gaps import verdicts
from portal.models import Incident
from portal.operations import missing, troubles, unusual

logger = logging.getLogger(__name__)
TIMEOUT_SECONDS = 20


def watch() -> None:
    with locks.held(locks.Job.ALERT, wait=False) as ours:
        if ours:
            _watch()


def _watch() -> None:
    verdicts.check()
    known = dict(Incident.objects.values_list("key", "text"))
    day = timezone.localdate(timezone.now() - timedelta(hours=settings.GRACE_HOURS)) - timedelta(1)
    present = troubles.present() | dict(unusual.on(day, known))
    for key in present.keys() - known.keys():
        if old := Incident.objects.filter(key__in=[each for each in known if missing.is_same_gap(key, each)]).first():
            known[key] = ""
            Incident.objects.create(key=key, mailed=old.mailed, posted=old.posted)
    Incident.objects.exclude(key__in=list(present)).delete()
    for key, text in present.items():
        if text != known.get(key) and Incident.objects.update_or_create(key=key, defaults={"text": text})[1]:
            logger.warning("%s", text)
    if settings.ALERT_MAILS:
        _tell("mailed", _mail)
    if settings.ALERT_WEBHOOK:
        _tell("posted", _post)


def _tell(flag: str, send: Callable[[list[Incident]], None]) -> None:
    """All that is new goes in one message. If that fails, it goes the next time."""
    if news := list(Incident.objects.filter(**{flag: False}).order_by("pk")):
        try:
            send(news)
        except OSError as error:
            logger.warning("An alert was not sent. %s", error)
        else:
            Incident.objects.filter(pk__in=[each.pk for each in news]).update(**{flag: True})


def _text(news: list[Incident]) -> str:
    link = [settings.PUBLIC_URL + reverse("operations")] if settings.PUBLIC_URL else []
    return "\n\n".join([*(each.text for each in news), *link])


def _mail(news: list[Incident]) -> None:
    subject = " ".join(news[0].text.split())[:120] + (f" (and {len(news) - 1} more)" if news[1:] else "")
    results = dict(deliver_to_each(EmailMessage(f"Daybook: {subject}", _text(news)), settings.ALERT_MAILS))
    if all(results.values()):
        raise OSError(" ".join(set(results.values())))
    for address in filter(results.get, results):
        logger.warning("An alert did not reach %s. %s", address, results[address])


def _post(news: list[Incident]) -> None:
    """Chat services show `text`, and take <…> in it for links and mentions. The address is often a secret."""
    text = _text(news).replace("<", "‹").replace(">", "›")
    body = {"text": text, "incidents": [{"key": each.key, "text": each.text} for each in news]}
    try:
        request = urllib.request.Request(
            settings.ALERT_WEBHOOK, json.dumps(body).encode(), {"Content-Type": "application/json"}
        )
        urllib.request.urlopen(request, timeout=TIMEOUT_SECONDS).close()
    except (OSError, ValueError, HTTPException) as error:
        raise OSError(f"The webhook failed ({getattr(error, 'code', type(error).__name__)}).") from None
