"""Trying each thing that the portal depends on. A check returns what it found, or raises what is wrong."""

import shutil
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from urllib.parse import urlsplit

import polars as pl
from django.conf import settings
from django.core.mail import EmailMessage, get_connection
from django.db import Error, connection
from django.http.request import validate_host

from customers import mail
from ingest.enrich import places
from ingest.enrich.rules import Counting
from ingest.files import detail
from ingest.files.remote import Unreachable
from ingest.files.store import Folder, Location, place_at
from ingest.ledger import runs
from ingest.models import DetailFile, data_store
from ingest.upkeep import new_key
from portal import services
from portal.celery import heartbeat_file
from portal.embedded import running
from portal.embedded.server import ServiceError
from portal.operations import broker, troubles
from reports.wording import units


class Fault(Exception):
    """What is wrong, and how to mend it."""


class Lack(Fault):
    """The portal runs without it."""


@dataclass
class Finding:
    part: str
    verdict: str
    text: str


def examine(mail_to: str = "") -> Iterator[Finding]:
    checks: dict[str, Callable[[], str]] = {
        "database": _database,
        "broker": _broker,
        "workers": _workers,
        "store": _store,
        "secrets": _secrets,
        "mail": lambda: _mail(mail_to),
        "places": _places,
        "web": _web,
    }
    for part, check in checks.items():
        try:
            yield Finding(part, "ok", check())
        except Fault as fault:
            yield Finding(part, "note" if isinstance(fault, Lack) else "FAILED", str(fault))


@contextmanager
def _open_database() -> Iterator[None]:
    with ExitStack() as stack:
        for server in services.embedded_servers(with_broker=False):
            stack.enter_context(running(server))
        stack.callback(connection.close)
        services.require_schema(migrate=settings.EMBEDDED_DATABASE)
        yield


def _database() -> str:
    try:
        with _open_database():
            with suppress(Unreachable):  # which is told below
                listed = set(DetailFile.objects.exclude(key="").values_list("key", flat=True))
                if lacking := listed and listed - data_store().keys(f"{detail.FOLDER}/*/*"):
                    raise Fault(
                        f"It lists files that the store lacks: {len(lacking):,}, such as {min(lacking)}.\n"
                        "Set DAYBOOK_DATA or DAYBOOK_STORE to where its files are, the same for every part."
                    )
            return f"Postgres {connection.pg_version // 10_000}{', embedded' * settings.EMBEDDED_DATABASE}, up to date."  # type: ignore[attr-defined]
    except ServiceError as error:
        raise Fault(str(error)) from None
    except Error as error:
        mend = "Start Postgres, or correct the host, name, user and password in DATABASE_URL."
        raise Fault(f"It does not answer: {str(error).strip().splitlines()[0]}\n{mend}") from None


def _broker() -> str:
    if broker.answers():
        return "Messages pass through files." if settings.CELERY_BROKER_TRANSPORT_OPTIONS else "Redis answers."
    if settings.EMBEDDED_BROKER:
        raise Fault("The embedded Redis is not running.\nStart the portal with `daybook up`.")
    raise Fault("Redis does not answer.\nStart it, or correct the host, port and password in REDIS_URL.")


def _workers() -> str:
    for part in ("scheduler", "worker"):
        beats = [file.stat().st_mtime for file in heartbeat_file(part).parent.glob(f"{part}-*.heartbeat")]
        if not (alive := [beat for beat in beats if time.time() - beat < max(60, 3 * settings.SWEEP_SECONDS)]):
            raise Fault(
                f"No {part} has handled a task in the last minute.\n"
                f"Run `daybook up`, or `daybook {part}` with the same DAYBOOK_DATA and REDIS_URL, and read its log."
            )
    return f"The scheduler sends tasks. Machines with this data folder that take them: {len(alive)}."


def _store() -> str:
    tried: dict[str, Location] = {"DAYBOOK_DATA": Folder(settings.DATA_FOLDER)}
    tried |= {name: place_at(setting) for name, setting in settings.PLACES_OF_FILES.items() if setting}
    for name, place in tried.items():
        key = f"doctor-{uuid.uuid4().hex}"
        try:
            place.write(key, [b"test"])
            place.read(key)
            place.remove(key)
        except OSError as error:
            mend = f"Correct {name}, or let this account write, read and delete there."
            raise Fault(f"{name} can't be used: {runs.describe(error)}\n{mend}") from None
    for _, text in troubles.disk():
        raise Fault(f"{text}\nMake room, or set DAYBOOK_KEEP_RAW_DAYS and DAYBOOK_KEEP_DETAIL_DAYS.")
    return f"{', '.join(tried)} can be written. Free: {units.size(shutil.disk_usage(settings.DATA_FOLDER).free)}."


def _secrets() -> str:
    try:
        with _open_database():
            found = new_key.try_secrets()
    except (ServiceError, Error):
        raise Lack("The sources' secrets can't be tried without the database.") from None
    if found.locked:
        raise Fault(found.describe_locked())
    if found.under_old_key:
        names = ", ".join(source.name for source in found.under_old_key)
        raise Lack(f"The secrets of these sources still need an earlier SECRET_KEY: {names}.\nRun `daybook rekey`.")
    return f"Sources whose secrets this machine's key opens: {len(found.current)}."


def _mail(to: str) -> str:
    if not (settings.MAIL_IS_SET or to):
        raise Lack("No mail server is set, so no invitation, reset or report is mailed.\nSet EMAIL_URL.")
    try:
        if to:
            mail.deliver(EmailMessage(f"A test from {settings.FIRM_NAME}", "The portal can send mail.", to=[to]))
            return f"A mail went to {to}."
        with mail.explained(), get_connection():
            return "The mail server answers. To send a test, add --mail ADDRESS."
    except (OSError, ValueError) as error:
        mend = "Correct EMAIL_URL, like smtp+tls://user:password@host:587, and DAYBOOK_MAIL_FROM."
        raise Fault(f"{error}\n{mend}") from None


def _places() -> str:
    counting, known = Counting(places=settings.PLACES_MMDB, networks=settings.ASN_MMDB), pl.Series(["8.8.8.8"])
    try:
        places.country_of(known, counting)
        places.network_of(known, counting)
    except OSError as error:
        mend = "Point DAYBOOK_PLACES_MMDB and DAYBOOK_ASN_MMDB at .mmdb files, or unset them and install Daybook again."
        raise Fault(f"{runs.describe(error)}\n{mend}") from None
    return f"{settings.PLACES_MMDB or 'DB-IP City Lite'} can be read."


def _web() -> str:
    if settings.FIRM_LOGO and not settings.FIRM_LOGO.is_file():
        raise Fault(f"There is no logo at {settings.FIRM_LOGO}.\nPoint DAYBOOK_LOGO at a PNG, JPEG or SVG file.")
    if settings.DEBUG:
        raise Fault("Error pages show the code and its data.\nUnset DAYBOOK_DEBUG.")
    if not (settings.HTTPS and settings.PUBLIC_URL):
        raise Lack("It is not set up for the internet.\nBehind TLS, set DAYBOOK_HTTPS, DAYBOOK_URL and ALLOWED_HOSTS.")
    if not validate_host(urlsplit(settings.PUBLIC_URL).hostname or "", settings.ALLOWED_HOSTS):
        raise Fault(f"It refuses requests for {settings.PUBLIC_URL}.\nAdd that name to ALLOWED_HOSTS.")
    return f"Set up for {settings.PUBLIC_URL}, behind TLS."
