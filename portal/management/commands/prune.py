from typing import Any

from django.conf import settings
from django.core.management import CommandError, CommandParser

from customers.management.base import Subcommand
from ingest.upkeep import housekeeping, retention
from reports.archive import making


class Command(Subcommand):
    help = "Delete the raw logs, detail and reports that are older than DAYBOOK_KEEP_…_DAYS. The worker does so too."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("--dry-run", action="store_true", help="only say what would go")

    def handle(self, *args: Any, dry_run: bool, **options: Any) -> None:
        if not any(settings.KEEP_DAYS.values()):
            raise CommandError("All is kept, as none of DAYBOOK_KEEP_RAW_DAYS, _DETAIL_DAYS and _REPORTS_DAYS is set.")
        counts = {**retention.prune(dry_run=dry_run), "reports pruned": making.prune(dry_run=dry_run)}
        if not dry_run:
            housekeeping.remove_unlisted()
        for name, count in counts.items():
            if dry_run:
                name = name.replace("pruned", "would be pruned")
            self.stdout.write(f"{count:,} {name}")
