from typing import Any

from django.core.management import CommandError, CommandParser

from customers.management.base import Subcommand
from ingest.gaps import days, staff_notes, verdicts
from portal.operations import missing


class Command(Subcommand):
    help = "List the gaps in the logs, or say what became of some."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("numbers", nargs="*", type=int, metavar="GAP", help="a number from the list")
        verdict = parser.add_mutually_exclusive_group()
        verdict.add_argument("--accept", metavar="NOTE", help="the logs are lost; reports show the gap with this note")
        verdict.add_argument(
            "--ended",
            "--began",
            dest="out_of_service",
            action="store_true",
            help="the logs had ended, or began only afterwards, so nothing is missing",
        )
        verdict.add_argument("--reopen", action="store_true", help="take back what was said")

    def handle(self, *args: Any, numbers: list[int], accept: str | None, **options: Any) -> None:
        has_verdict = accept is not None or options["out_of_service"] or options["reopen"]
        if has_verdict != bool(numbers):
            raise CommandError("Give both a gap's number and one of --accept, --ended, --began or --reopen.")
        if accept is not None and not accept.strip():
            raise CommandError("The note is empty. Say why the logs are lost, as customers will read it.")
        verdicts.check()
        chosen = days.all_gaps().in_bulk(numbers)
        unknown = set(numbers) - chosen.keys()
        if unknown:
            raise CommandError(f"There is no gap {min(unknown)}. `daybook gaps` lists them.")
        for gap in chosen.values():
            staff_notes.explain_gap(gap, note=accept or "", out_of_service=options["out_of_service"])
        verdicts.check()
        listed = missing.list_gaps()
        if numbers:
            listed = [each for each in listed if each.gap.pk in numbers]
        for each in listed:
            self.stdout.write(f"{each.gap.pk:>6}  {each.gap}, {each.days}: {each.state}")
        if not (listed or numbers):
            self.stdout.write("There are no gaps.")
