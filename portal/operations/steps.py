"""The five steps, alone or chained. The scheduler does each of them too, whenever there is something to do."""

from collections.abc import Callable, Iterable
from datetime import UTC, date

from django.db.models import Q

from ingest import locks
from ingest.collect import collector
from ingest.collect.feeds import feed_loader
from ingest.gaps import days, verdicts
from ingest.gaps.spans import midnight
from ingest.ledger import erased_files, runs
from ingest.ledger.runs import Recorder
from ingest.models import Run, Source
from ingest.summaries import raw_lines, stale_days
from reports.archive import making
from reports.engine import monthly
from reports.models import Edition
from reports.schedules import editions

MOST_ATTEMPTS = 5


def _collect(record: Recorder) -> None:
    """A file can't be told from its name to be of certain days, so all that is new is collected."""
    sources = (
        Source.objects.filter(pk=record.run.source_id) if record.run.source_id else Source.objects.filter(enabled=True)
    )
    if not record.run.source_id:
        record.add(feed_loader.take(wait=True))
    for part in [*map(collector.collect, sources.values_list("pk", flat=True)), collector.secure(wait=True)]:
        if part:
            record.counts.update(part.counts)
            record.errors += [f"{part.run}: {error}" for error in part.errors]


def _check(record: Recorder) -> None:
    since = midnight(record.run.first, UTC) if record.run.first else None
    verdicts.check(again=True, since=since)
    record.counts["gaps"] = days.count_missing_days(record.run.first or date.min, record.run.last or date.max)


def _split(record: Recorder) -> None:
    erased_files.scrub()
    record.counts["vhost-days split"] = raw_lines.split_stale(_days(record.run), record.progress)


def _summarise(record: Recorder) -> None:
    record.counts["vhost-days summarised"] = stale_days.summarise_stale(_days(record.run), record.progress).days
    record.counts["months merged"] = monthly.merge_ended()


def _report(record: Recorder) -> None:
    with locks.held(locks.Job.SCHEDULES):
        editions.plan_due()
        if record.run.first and record.run.last:
            editions.plan_ending_within(record.run.first, record.run.last)
        Edition.objects.exclude(retry=None).update(retry=None)
        editions.refresh()
        record.counts["mails sent"] += editions.advance()
        with locks.held(locks.Job.MAKE_REPORTS):
            while making.make_next():
                record.counts["reports made"] += 1
        record.counts["mails sent"] += editions.advance()
    record.counts["editions waiting for logs"] = Edition.objects.filter(state=Edition.State.WAITING).count()
    record.errors += [f"{edition}: {edition.error}" for edition in Edition.objects.exclude(error="")]


STEPS: dict[str, Callable[[Recorder], None]] = {
    "collect": _collect,
    "check": _check,
    "split": _split,
    "summarise": _summarise,
    "report": _report,
}


def new_run(steps: Iterable[str], first: date | None, last: date | None) -> Run:
    """Raises a ValueError that says what is wrong."""
    asked = {step.lower().replace("summarize", "summarise") for step in steps} or set(STEPS)
    if unknown := asked - STEPS.keys():
        raise ValueError(f"There is no step “{min(unknown)}”. Choose from: {', '.join(STEPS)}.")
    first, last = first or last, last or first
    if first and last and last < first:
        raise ValueError(f"The range ends ({last}) before it begins ({first}). Swap the two days.")
    ordered = [step for step in STEPS if step in asked]
    when = " to ".join(map(str, sorted({first, last}))) if first and last else ""
    subject = f"Run {', '.join(ordered)} {when}".strip()
    return Run(kind=Run.Kind.ORDERED, subject=subject, steps=ordered, first=first, last=last)


def carry_out(run: Run, announce: Callable[[str], object] = lambda step: None) -> None:
    """The caller holds the lock of a run that is stored already."""
    with runs.recorded(run) as record:
        for step in run.steps:
            announce(step)
            record.begin(step)
            record.save()
            STEPS[step](record)


def take_runs() -> None:
    """Those that were ordered, and those whose worker or command was cut off."""
    unfinished = Run.objects.filter(state__in=[Run.State.WAITING, Run.State.RUNNING])
    for found in unfinished.order_by("pk"):
        with locks.held(locks.of_run(found.pk), wait=False) as ours:
            if not (ours and (run := unfinished.filter(pk=found.pk).first())):
                continue
            if run.steps and run.attempts < MOST_ATTEMPTS:
                carry_out(run)
            else:
                runs.give_up(run)


def _days(run: Run) -> Q:
    return Q(day__range=(run.first, run.last)) if run.first else Q()
