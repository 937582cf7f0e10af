"""`daybook usage`: each customer's usage in a month, for billing."""

import sys
from pathlib import Path
from typing import Any

from django.core.management import CommandError, CommandParser
from django.db.models import Q

from customers.management.base import Subcommand
from ingest.gaps import verdicts
from ingest.summaries.stale_days import summarise_stale
from reports.business import billing, usage
from reports.wording.exceptions import BadQuery
from reports.wording.periods import month_end


class Command(Subcommand):
    help = "Print each customer's requests, bytes and 95th-percentile bandwidth in a month."

    def add_arguments(self, parser: CommandParser) -> None:
        add = parser.add_argument
        add("--month", default="", help="such as 2026-03 (default: the last one that has ended)")
        add("--search", default="", metavar="TEXT", help="only customers whose names contain this")
        add("--format", default="", help=f"{', '.join(billing.WRITERS)} (default: by the name of FILE, or csv)")
        add("--output", type=Path, metavar="FILE", help="write here, not to standard output")

    def handle(self, *args: Any, month: str, search: str, format: str, output: Path | None, **options: Any) -> None:
        if not format and output:
            format = output.suffix.removeprefix(".")
        try:
            first = usage.parse_month(month)
            format = billing.format_named(format or "csv")
        except BadQuery as error:
            raise CommandError(str(error)) from error
        if format == "xlsx" and not output and self.stdout.isatty():
            raise CommandError("This format is not for a terminal. Add --output FILE.")
        verdicts.check()  # no worker may be running to do these
        summarise_stale(Q(day__range=(first, month_end(first))))
        found = usage.count_usage(first, usage.list_accounts(first, search))
        data = billing.WRITERS[format](found)
        for note in found.notes:
            self.stderr.write(note, style_func=str)  # not in the colour of errors
        if output:
            output.write_bytes(data)
        elif format == "xlsx":
            sys.stdout.buffer.write(data)
        else:
            self.stdout.write(data.decode(), ending="")
