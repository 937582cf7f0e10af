from pathlib import Path
from typing import Any

from django.core.management import CommandError, CommandParser

from customers import audit
from customers.management.base import Subcommand
from portal.setup import customer_import
from reports.business import sheets
from reports.wording.exceptions import BadQuery


class Command(Subcommand):
    help = "Import customers and their vhosts from a CSV or XLSX file. Columns: customer, vhost, aliases, time zone."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("file", type=Path, metavar="FILE")
        parser.add_argument("--dry-run", action="store_true", help="only say what would change")

    def handle(self, *args: Any, file: Path, dry_run: bool, **options: Any) -> None:
        try:
            with file.open("rb") as opened:
                data = opened.read(sheets.MOST_BYTES + 1)  # one byte more shows that the file is too large
            counts = customer_import.import_customers(str(file), data, preview=dry_run)
        except BadQuery as error:
            raise CommandError(str(error)) from error
        if dry_run:
            self.stdout.write(f"{counts} Nothing is stored.")
            return
        audit.record(None, audit.ACCESS, f"Imported {file.name}. {counts}")
        self.stdout.write(str(counts))
