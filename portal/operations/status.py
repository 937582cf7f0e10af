"""How the installation stands: the same for the operations page, `daybook status` and Prometheus."""

import shutil
import time
from dataclasses import dataclass
from datetime import timedelta

from django.conf import settings
from django.db import connection
from django.db.models import Q, Sum

from customers.models import Vhost
from ingest.gaps import days
from ingest.models import STALE, Log, Run, Shipment, Source, VhostDay
from portal.models import Incident
from portal.operations import broker, missing, troubles
from reports.models import Edition, Schedule, StoredReport
from reports.wording import units

RUNS_SHOWN = 25
SILENCE = timedelta(minutes=10)


@dataclass
class Figure:
    name: str  # of its metric
    title: str
    value: int

    def __str__(self) -> str:
        return units.size(self.value) if self.name.endswith("bytes") else units.number(self.value)


@dataclass
class Status:
    troubles: list[str]
    figures: list[Figure]
    sources: list[Source]
    runs: list[Run]
    notices: list[str]  # worth knowing, though nothing has failed


def now() -> Status:
    slow_to_find = Incident.objects.filter(Q(key__startswith="traffic ") | Q(key__startswith="errors "))
    no_broker = ["Redis does not answer, so no logs are loaded and no reports are made. `daybook doctor` says more."]
    found = [
        *no_broker * broker.is_away(),
        *_no_worker(),
        *troubles.present().values(),
        *slow_to_find.values_list("text", flat=True),
    ]
    return Status(
        found, _figures(), list(Source.objects.all()), list(Run.objects.all()[:RUNS_SHOWN]), missing.notices()
    )


def _no_worker() -> list[str]:
    """Only where one has run, since cron may call `daybook run` in its place."""
    beats = [file.stat().st_mtime for file in (settings.DATA_FOLDER / "run").glob("worker-*.heartbeat")]
    needed = Source.objects.filter(enabled=True).exists() or Schedule.objects.filter(enabled=True).exists()
    if beats and needed and time.time() - max(beats) > max(SILENCE.total_seconds(), 3 * settings.SWEEP_SECONDS):
        minutes = (time.time() - max(beats)) // 60
        return [f"No worker has begun a task for {minutes:,.0f} minutes. Are it and the scheduler running?"]
    return []


def _figures() -> list[Figure]:
    lines = Log.objects.filter(forgotten=False).aggregate(rejected=Sum("rejected", default=0))
    with connection.cursor() as cursor:
        cursor.execute("SELECT pg_database_size(current_database())")
        (database,) = cursor.fetchone()
    disk = shutil.disk_usage(settings.DATA_FOLDER)
    return [
        Figure("stale_days", "Vhost-days to summarise", VhostDay.objects.filter(STALE).count()),
        Figure(
            "waiting_bytes", "Sent, and yet to be loaded", Shipment.objects.aggregate(n=Sum("size", default=0))["n"]
        ),
        Figure(
            "pending_reports", "Reports to make", StoredReport.objects.filter(state__in=StoredReport.PENDING).count()
        ),
        Figure(
            "pending_editions", "Scheduled mails to come", Edition.objects.exclude(state=Edition.State.DONE).count()
        ),
        Figure("gaps", "Days with missing logs", days.count_missing_days()),
        Figure("rejected_lines", "Rejected lines", lines["rejected"]),
        Figure("unassigned_vhosts", "Vhosts without a customer", Vhost.objects.filter(customer=None).count()),
        Figure("database_bytes", "Database", database),
        Figure("disk_used_bytes", "Used on the data folder’s disk", disk.used),
        Figure("disk_free_bytes", "Free there", disk.free),
    ]
