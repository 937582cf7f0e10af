"""The Celery app and its schedule."""

import socket
from pathlib import Path
from typing import Any

from celery import Celery, signals
from django.conf import settings

from portal.home import make_private_folder

SWEEP = settings.SWEEP_SECONDS
# The seconds between two messages for each periodic task.
INTERVALS = {
    "ingest.tasks.sweep": SWEEP,
    "ingest.tasks.take_feeds": SWEEP / 2,
    "ingest.tasks.keep_current": SWEEP / 2,
    "ingest.tasks.look_at_sources": SWEEP,
    "ingest.tasks.scrub": SWEEP,
    "ingest.tasks.tidy": 30 * SWEEP,
    "reports.tasks.merge_months": 6 * SWEEP,
    "reports.tasks.keep_schedules": 3 * SWEEP,
    "portal.operations.tasks.take_runs": SWEEP,
    "portal.operations.tasks.watch": 6 * SWEEP,
    "reports.tasks.make_reports": 2,
}


def _build_schedule() -> dict[str, dict[str, Any]]:
    schedule = {}
    for task, seconds in INTERVALS.items():
        # Messages expire, so that they don't pile up while no worker runs.
        schedule[task] = {"task": task, "schedule": seconds, "options": {"expires": 10 * seconds}}
    return schedule


app = Celery("daybook", include=["ingest.tasks", "reports.tasks", "portal.operations.tasks"])
app.config_from_object("django.conf:settings", namespace="CELERY")
app.conf.update(
    task_ignore_result=True,
    worker_enable_remote_control=False,
    broker_connection_retry_on_startup=True,
    broker_connection_max_retries=None,
    beat_schedule=_build_schedule(),
)


def heartbeat_file(part: str) -> Path:
    """Return the file that is touched whenever this machine's scheduler sends a task, or its worker starts one."""
    return make_private_folder(settings.DATA_FOLDER / "run") / f"{part}-{socket.gethostname()}.heartbeat"


@signals.beat_init.connect
def _watch_scheduler(**details: Any) -> None:
    signals.after_task_publish.connect(lambda **details: heartbeat_file("scheduler").touch(), weak=False)


@signals.task_prerun.connect
def _watch_worker(**details: Any) -> None:
    heartbeat_file("worker").touch()


@signals.task_prerun.connect
def _follow_time_zone(**details: Any) -> None:
    from portal import time_zone  # it has models, which need Django set up

    time_zone.follow()


@signals.worker_ready.connect
def _sweep_at_once(**details: Any) -> None:
    from ingest.upkeep import move_archive  # it has models, which need Django set up

    move_archive.try_to_move()  # in case DAYBOOK_ARCHIVE has changed
    app.send_task("ingest.tasks.sweep")


@signals.setup_logging.connect
def _keep_djangos_logging(**details: Any) -> None:
    """Celery leaves logging alone when this signal has a receiver."""
