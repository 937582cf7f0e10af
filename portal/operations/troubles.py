"""What is wrong at present, each under a key that stays the same for as long as it is the same incident."""

import shutil
from collections.abc import Iterator
from datetime import timedelta
from itertools import groupby

from django.conf import settings
from django.db.models import Q, Sum
from django.utils import timezone

from ingest.collect.feeds import feed_loader
from ingest.formats.base import ACCESS
from ingest.ledger import second_sites
from ingest.models import Log, Run, Source
from portal.operations import missing
from reports.models import Edition, StoredReport

FAILURES_BORNE = 3  # in a row, by a source or a mail, before anyone is told
RUNS_WATCHED = timedelta(1)  # a failed run that nobody repeats stops being news
LEAST_REJECTS, REJECT_SHARE, REJECT_JUMP = 100, 0.01, 5
LEAST_FREE = 0.05
LONGEST_WAIT = timedelta(minutes=30)
Troubles = Iterator[tuple[str, str]]


def present() -> dict[str, str]:
    finders = (missing.overdue_logs, _failures, _feeds, _second_sites, _rejects, disk)
    return {key: text for find in finders for key, text in find()}


def _failures() -> Troubles:
    for source in Source.objects.filter(~Q(error=""), Q(failures=0) | Q(failures__gte=FAILURES_BORNE), enabled=True):
        yield f"source {source.pk}", f"The source {source} fails: {source.error}"
    latest = (
        Run.objects.filter(ended__isnull=False)
        .exclude(subject__startswith="Collect from ")
        .order_by("subject", "-ended")
    )
    for run in latest.distinct("subject"):
        if run.state != Run.State.FAILED or run.subject.startswith("daybook ingest"):  # whoever ran that was told
            continue
        if not run.subject.startswith("Run ") or run.started > timezone.now() - RUNS_WATCHED:
            yield f"run {run.subject}", f"“{run}” failed: {run.error}"
    for edition in Edition.objects.filter(failures__gte=FAILURES_BORNE, schedule__enabled=True).exclude(error="")[:1]:
        yield "mail", f"Scheduled reports don't go out, such as {edition}: {edition.error}"
    for stored in StoredReport.objects.filter(state=StoredReport.State.FAILED, vhost__isnull=False)[:1]:
        yield "reports", f"Scheduled reports fail, such as that on {stored.vhost} for {stored}: {stored.message}"


def _feeds() -> Troubles:
    for server, own in groupby(feed_loader.held().order_by("server_id", "-heard"), lambda feed: feed.server):
        feed, *others = own
        more = f" So are those of {len(others):,} more of its logs." * bool(others)
        yield f"feed {server}", f"Lines from {feed} are held, as {feed.problem}.{more} See “Feeds” in the admin."
    if (since := feed_loader.waiting_since()) and since < timezone.now() - LONGEST_WAIT:
        yield "feeds", f"Lines that servers sent at {timezone.localtime(since):%F %R} are not loaded yet."


def _second_sites() -> Troubles:
    for sites, text in second_sites.describe_open().items():
        advice = "Under “Logs” in the admin, move the lines to the right site, or keep them for both."
        yield f"second site {sites}", f"{text} {advice}"


def _rejects() -> Troubles:
    """A server's logs of the last two days, against those of the month before. A format that changed shows here."""
    now, logs = timezone.now(), Log.objects.filter(forgotten=False, kind=ACCESS)
    recent, before = (
        {
            server: (rejected, rejected / max(1, hits + rejected))
            for server, hits, rejected in part.values_list("server__name").annotate(Sum("hits"), Sum("rejected"))
        }
        for part in (
            logs.filter(updated__gt=now - timedelta(2)),
            logs.filter(updated__range=(now - timedelta(32), now - timedelta(2))),
        )
    )
    for server, (rejected, share) in recent.items():
        usual = before.get(server, (0, 0))[1]
        if rejected >= LEAST_REJECTS and share >= max(REJECT_SHARE, REJECT_JUMP * usual):
            whose = f"of {server}" if server else "without a server's name"
            yield (
                f"rejects {server}",
                f"{rejected:,} lines ({share:.1%}, usually {usual:.1%}) of the latest logs {whose} are rejected.",
            )


def disk() -> Troubles:
    room = shutil.disk_usage(settings.DATA_FOLDER)
    if room.free < min(LEAST_FREE * room.total, 20e9):
        yield "disk", f"The data folder's disk has only {room.free / 1e9:.1f} GB left."
