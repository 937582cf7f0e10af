import json
import sys
from dataclasses import asdict
from pathlib import Path
from typing import Any

from django.core.management import CommandError, CommandParser

from customers.access import Operator, UnknownVhost
from customers.management.base import Subcommand
from reports.business import reading, sheets, storing
from reports.wording.exceptions import BadQuery


class Command(Subcommand):
    help = "Store the daily business figures of a CSV, XLSX or JSON file, or remove some."

    def add_arguments(self, parser: CommandParser) -> None:
        add, what = parser.add_argument, parser.add_mutually_exclusive_group(required=True)
        what.add_argument("file", nargs="?", metavar="FILE", help="or - for standard input")
        what.add_argument("--remove", action="store_true", help="needs --vhost, --from and --to")
        add("--preview", action="store_true", help="only say what would change")
        add("--json", action="store_true", help="print the outcome as JSON")
        add("--vhost", default="", metavar="V", help="for rows that name none")
        add("--dates", help="dmy, mdy or ymd, for days like 03/04/2026")
        add("--decimal", help="point or comma, for numbers like 1,234")
        add("--encoding", help=", ".join(sheets.ENCODINGS))
        add("--sheet", help="read only this one")
        add("--ignore", metavar="A,B", help="columns to leave out")
        add("--figure", default="", help="the one to remove (default: all)")
        add("--from", dest="first", default="", metavar="DAY", help="the first day to remove")
        add("--to", dest="last", default="", metavar="DAY")

    def handle(self, *args: Any, file: str | None, preview: bool, **options: Any) -> None:
        removal = [options[name] for name in ("figure", "first", "last")]
        if file and any(removal):
            raise CommandError("--figure, --from and --to go with --remove. A file is stored whole.")
        try:
            if file is None:
                rows = storing.selected(Operator(), options["vhost"], *removal)
                count = rows.count() if preview else rows.delete()[0]
                result, lines = {"removed": count, "stored": not preview}, [f"{count:,} removed."]
            else:
                with sys.stdin.buffer if file == "-" else Path(file).open("rb") as opened:
                    data = opened.read(sheets.MOST_BYTES + 1)
                outcome = storing.take(file, data, reading.Options.of(options), preview=preview)
                result, lines = asdict(outcome), _described(outcome)
        except (BadQuery, UnknownVhost) as error:
            raise CommandError(str(error)) from error
        lines += ["This was a preview: nothing has changed."] * preview
        self.stdout.write(json.dumps(result, default=str) if options["json"] else "\n".join(lines))


def _described(outcome: storing.Outcome) -> list[str]:
    return [
        *(f"{what.capitalize()}: {how}" for what, how in outcome.read_as.items() if how),
        *(f"Left out: {what}" for what in outcome.left_out),
        *("{figure}: {total} in all, from {first} to {last}".format_map(each) for each in outcome.figures),
        f"{outcome.in_words()}.",
    ]
