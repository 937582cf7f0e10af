from pathlib import Path
from typing import Any

from django.core.management import CommandParser

from customers import audit
from customers.management.base import Subcommand
from ingest.models import Source
from portal import backups


class Command(Subcommand):
    help = "Copy the database, archive, detail and stored reports to a folder, while Daybook runs or not."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument(
            "folder", type=Path, metavar="FOLDER", help="empty, or an earlier backup to bring up to date"
        )

    def handle(self, *args: Any, folder: Path, **options: Any) -> None:
        audit.record(None, audit.EXPORT, f"Backup to {folder.absolute()}")
        new_files = backups.back_up(folder.absolute())
        self.stdout.write(f"Backed up the database and {new_files:,} new files to {folder}.")
        if Source.objects.exclude(encrypted_secret="").exists():
            self.stdout.write(
                "Its sources' secrets are encrypted. To restore them you also need SECRET_KEY, which is in the data "
                "folder's file secret-key unless you set it. Keep a copy apart from the backup."
            )
