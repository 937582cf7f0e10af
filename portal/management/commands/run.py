from datetime import date
from typing import Any

from django.core.management import CommandError, CommandParser

from customers.management.base import Subcommand
from portal.operations import alerts, steps
from reports.engine.query import BadQuery, parse_day


class Command(Subcommand):
    help = "Run the nightly steps now, in their order. Any of them can be repeated."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("steps", nargs="*", metavar="STEP", help=f"{', '.join(steps.STEPS)} (default: all)")
        parser.add_argument(
            "--from", "--day", dest="first", default="", metavar="DAY", help="default: all that is to do"
        )
        parser.add_argument("--to", dest="last", default="", metavar="DAY", help="default: the same day")

    def handle(self, *args: Any, first: str, last: str, **options: Any) -> None:
        names = " ".join(options["steps"]).replace(",", " ").split()  # `check,split` is taken too
        try:
            run = steps.new_run(names, _parse_optional_day(first), _parse_optional_day(last))
        except (BadQuery, ValueError) as error:
            raise CommandError(str(error)) from error
        steps.carry_out(run, lambda step: self.stderr.write(f"{step.capitalize()}…", style_func=str))
        alerts.watch()
        if run.counts:
            self.stdout.write(", ".join(f"{name}: {count:,}" for name, count in run.counts.items()))
        else:
            self.stdout.write("There was nothing to do.")
        if run.error:
            raise CommandError(run.error)


def _parse_optional_day(text: str) -> date | None:
    if not text:
        return None
    return parse_day(text, "day")
