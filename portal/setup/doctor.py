"""Try each thing that the portal depends on. A check returns what it found, or raises what is wrong."""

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

FAILED = "FAILED"


class CheckFailed(Exception):
    """Something does not work. The message's first line says what, and the next says how to mend it."""


class OptionalPartMissing(CheckFailed):
    """Something is not set up, but the portal runs without it."""


@dataclass
class CheckResult:
    part: str
    verdict: str  # "ok", "note" or FAILED
    text: str


def run_checks(mail_to: str = "") -> Iterator[CheckResult]:
    """Yield the result of each check as it ends. With `mail_to`, a test mail goes to that address."""
    checks: dict[str, Callable[[], str]] = {
        "database": _check_database,
        "broker": _check_broker,
        "workers": _check_workers,
        "store": _check_store,
        "secrets": _check_secrets,
        "mail": lambda: _check_mail(mail_to),
        "places": _check_places,
        "web": _check_web,
    }
    for part, check in checks.items():
        try:
            yield CheckResult(part, "ok", check())
        except OptionalPartMissing as error:
            yield CheckResult(part, "note", str(error))
        except CheckFailed as error:
            yield CheckResult(part, FAILED, str(error))


@contextmanager
def _open_database() -> Iterator[None]:
    """Start the database as `portal.cli` does for other commands. The doctor must run even when that fails."""
    with ExitStack() as stack:
        for server in services.list_embedded_servers(with_broker=False):
            stack.enter_context(running(server))
        stack.callback(connection.close)
        services.require_schema(migrate=settings.EMBEDDED_DATABASE)
        yield


def _check_database() -> str:
    try:
        with _open_database():
            with suppress(Unreachable):  # the check of the store reports that
                _require_listed_files()
            major_version = connection.pg_version // 10_000  # type: ignore[attr-defined]
            if settings.EMBEDDED_DATABASE:
                return f"Postgres {major_version}, embedded, up to date."
            return f"Postgres {major_version}, up to date."
    except ServiceError as error:
        raise CheckFailed(str(error)) from None
    except Error as error:
        mend = "Start Postgres, or correct the host, name, user and password in DATABASE_URL."
        first_line = str(error).strip().splitlines()[0]
        raise CheckFailed(f"It does not answer: {first_line}\n{mend}") from None


def _require_listed_files() -> None:
    """Raise CheckFailed unless the store has every detail file that the database lists."""
    listed = set(DetailFile.objects.exclude(key="").values_list("key", flat=True))
    if not listed:
        return
    lacking = listed - data_store().keys(f"{detail.FOLDER}/*/*")
    if lacking:
        raise CheckFailed(
            f"It lists files that the store lacks: {len(lacking):,}, such as {min(lacking)}.\n"
            "Set DAYBOOK_DATA or DAYBOOK_STORE to where its files are, the same for every part."
        )


def _check_broker() -> str:
    if broker.answers():
        if settings.CELERY_BROKER_TRANSPORT_OPTIONS:  # only the broker of files has any
            return "Messages pass through files."
        return "Redis answers."
    if settings.EMBEDDED_BROKER:
        raise CheckFailed("The embedded Redis is not running.\nStart the portal with `daybook up`.")
    raise CheckFailed("Redis does not answer.\nStart it, or correct the host, port and password in REDIS_URL.")


def _check_workers() -> str:
    machines = {}
    for part in ("scheduler", "worker"):
        machines[part] = _count_live_machines(part)
        if not machines[part]:
            raise CheckFailed(
                f"No {part} has handled a task in the last minute.\n"
                f"Run `daybook up`, or `daybook {part}` with the same DAYBOOK_DATA and REDIS_URL, and read its log."
            )
    return f"The scheduler sends tasks. Machines with this data folder that take them: {machines['worker']}."


def _count_live_machines(part: str) -> int:
    """Count the machines on which the scheduler, or a worker, has lately touched its heartbeat file."""
    patience = max(60, 3 * settings.SWEEP_SECONDS)
    files = heartbeat_file(part).parent.glob(f"{part}-*.heartbeat")
    return len([file for file in files if time.time() - file.stat().st_mtime < patience])


def _check_store() -> str:
    tried: dict[str, Location] = {"DAYBOOK_DATA": Folder(settings.DATA_FOLDER)}
    for name, setting in settings.PLACES_OF_FILES.items():
        if setting:
            tried[name] = place_at(setting)
    for name, place in tried.items():
        key = f"doctor-{uuid.uuid4().hex}"
        try:
            place.write(key, [b"test"])
            place.read(key)
            place.remove(key)
        except OSError as error:
            mend = f"Correct {name}, or let this account write, read and delete there."
            raise CheckFailed(f"{name} can't be used: {runs.describe_error(error)}\n{mend}") from None
    for _, text in troubles.find_full_disk():  # the first trouble is enough
        raise CheckFailed(f"{text}\nMake room, or set DAYBOOK_KEEP_RAW_DAYS and DAYBOOK_KEEP_DETAIL_DAYS.")
    free_bytes = shutil.disk_usage(settings.DATA_FOLDER).free
    return f"{', '.join(tried)} can be written. Free: {units.size(free_bytes)}."


def _check_secrets() -> str:
    try:
        with _open_database():
            found = new_key.try_secrets()
    except (ServiceError, Error):
        raise OptionalPartMissing("The sources' secrets can't be tried without the database.") from None
    if found.locked:
        raise CheckFailed(found.describe_locked())
    if found.under_old_key:
        names = ", ".join(source.name for source in found.under_old_key)
        raise OptionalPartMissing(
            f"The secrets of these sources still need an earlier SECRET_KEY: {names}.\nRun `daybook rekey`."
        )
    return f"Sources whose secrets this machine's key opens: {len(found.current)}."


def _check_mail(to: str) -> str:
    if not (settings.MAIL_IS_SET or to):
        raise OptionalPartMissing("No mail server is set, so no invitation, reset or report is mailed.\nSet EMAIL_URL.")
    try:
        if to:
            mail.deliver(EmailMessage(f"A test from {settings.FIRM_NAME}", "The portal can send mail.", to=[to]))
            return f"A mail went to {to}."
        with mail.explain_failures(), get_connection():
            return "The mail server answers. To send a test, add --mail ADDRESS."
    except (OSError, ValueError) as error:
        mend = "Correct EMAIL_URL, like smtp+tls://user:password@host:587, and DAYBOOK_MAIL_FROM."
        raise CheckFailed(f"{error}\n{mend}") from None


def _check_places() -> str:
    counting = Counting(places=settings.PLACES_MMDB, networks=settings.ASN_MMDB)
    known = pl.Series(["8.8.8.8"])  # a public address, which is only looked up in the files
    try:
        places.country_of(known, counting)
        places.network_of(known, counting)
    except OSError as error:
        mend = "Point DAYBOOK_PLACES_MMDB and DAYBOOK_ASN_MMDB at .mmdb files, or unset them and install Daybook again."
        raise CheckFailed(f"{runs.describe_error(error)}\n{mend}") from None
    return f"{settings.PLACES_MMDB or 'DB-IP City Lite'} can be read."


def _check_web() -> str:
    if settings.FIRM_LOGO and not settings.FIRM_LOGO.is_file():
        raise CheckFailed(f"There is no logo at {settings.FIRM_LOGO}.\nPoint DAYBOOK_LOGO at a PNG, JPEG or SVG file.")
    if settings.DEBUG:
        raise CheckFailed("Error pages show the code and its data.\nUnset DAYBOOK_DEBUG.")
    if not (settings.HTTPS and settings.PUBLIC_URL):
        raise OptionalPartMissing(
            "It is not set up for the internet.\nBehind TLS, set DAYBOOK_HTTPS, DAYBOOK_URL and ALLOWED_HOSTS."
        )
    if not validate_host(urlsplit(settings.PUBLIC_URL).hostname or "", settings.ALLOWED_HOSTS):
        raise CheckFailed(f"It refuses requests for {settings.PUBLIC_URL}.\nAdd that name to ALLOWED_HOSTS.")
    return f"Set up for {settings.PUBLIC_URL}, behind TLS."
