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
        verdicts = []
        for finding in doctor.examine(mail):
            verdicts.append(finding.verdict)
            self.stdout.write(f"{finding.part:10}{finding.verdict:8}" + finding.text.replace("\n", "\n" + " " * 18))
        if "FAILED" in verdicts:
            sys.exit(1)
