import sys
from typing import Any

from django.utils import timezone

from customers.management.base import Subcommand
from ingest.gaps import verdicts
from portal.operations import status

RUNS_LISTED = 10


class Command(Subcommand):
    help = "Say how the installation stands. The exit code is 0 if all is well, 2 if not, and 1 if that can't be told."

    def handle(self, *args: Any, **options: Any) -> None:
        verdicts.check()
        now = status.now()
        lines = [f"TROUBLE: {trouble}" for trouble in now.troubles]
        if not lines:
            lines.append("OK: all is well, but for this note." if now.notices else "OK: all is well.")
        lines += [f"NOTE: {notice}" for notice in now.notices]
        lines += ["", *(f"{figure.title:32}{figure!s:>10}" for figure in now.figures), ""]
        for source in now.sources:
            reached = (
                f"last reached {timezone.localtime(source.collected):%F %R}" if source.collected else "never reached"
            )
            lines.append(f"Source {source}: {reached if source.enabled else 'disabled'}. {source.error}".strip())
        for run in now.runs[:RUNS_LISTED]:
            state = f"{run.doing} {run.percent}%" if run.state == run.State.RUNNING else run.state
            counts = "".join(f", {name}: {count:,}" for name, count in run.counts.items())
            took = run.duration.total_seconds()
            lines.append(
                f"{timezone.localtime(run.started):%F %R} {run}: {state}, {took:.1f} s{counts}. {run.error}".strip()
            )
        self.stdout.write("\n".join(lines).strip())
        if now.troubles:
            sys.exit(2)
