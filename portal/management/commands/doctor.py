import sys
from typing import Any

from django.core.management import CommandParser

from customers.management.base import Subcommand
from portal.setup import doctor


class Command(Subcommand):
    help = "Check the database, broker, workers, store, mail and places, and say how to mend each. Exits 1 on a fault."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("--mail", default="", metavar="ADDRESS", help="also send a test mail there")

    def handle(self, *args: Any, mail: str, **options: Any) -> None:
        has_failed = False
        for result in doctor.run_checks(mail):
            columns = f"{result.part:10}{result.verdict:8}"
            text = result.text.replace("\n", "\n" + " " * len(columns))
            self.stdout.write(columns + text)
            if result.verdict == doctor.FAILED:
                has_failed = True
        if has_failed:
            sys.exit(1)
