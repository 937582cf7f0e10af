from pathlib import Path
from typing import Any

from django.core.management import CommandParser

from customers import audit
from customers.management.base import Subcommand
from portal import backups


class Command(Subcommand):
    help = "Copy the database, archive, detail and stored reports to a folder, while Daybook runs or not."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument(
            "folder", type=Path, metavar="FOLDER", help="empty, or an earlier backup to bring up to date"
        )

    def handle(self, *args: Any, folder: Path, **options: Any) -> None:
        audit.record(None, audit.EXPORT, f"Backup to {folder.absolute()}")
        self.stdout.write(f"Backed up the database and {backups.back_up(folder.absolute()):,} new files to {folder}.")
