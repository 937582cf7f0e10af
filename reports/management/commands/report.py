from pathlib import Path
from typing import Any

from django.core.management import CommandError, CommandParser

from customers.access import Operator, UnknownVhost, guard, visible_vhosts
from customers.management.base import Subcommand
from ingest.summaries import summarise_stale
from ingest.text import printable
from reports import query, report
from reports.renderers import RENDERERS

VHOSTS_LISTED = 10


class Command(Subcommand):
    help = "Print the report for one or more vhosts and a range of days, both ends included."

    def add_arguments(self, parser: CommandParser) -> None:
        add = parser.add_argument
        add("--vhost", action="extend", nargs="+", required=True, metavar="V", help="repeats")
        add("--from", dest="first", required=True, metavar="DAY", help="such as 2026-03-01")
        add("--to", dest="last", required=True, metavar="DAY")
        add(
            "--sections",
            action="append",
            default=[],
            metavar="A,B",
            help=", ".join(["all", *query.SECTION_TITLES]),
        )
        add("--limit", default="", metavar="N", help=f"rows of each list (default: {query.DEFAULT_LIMIT})")
        add("--format", default="text", choices=RENDERERS)
        add("--output", type=Path, metavar="FILE", help="write here, not to standard output")

    def handle(self, *args: Any, vhost: list[str], first: str, last: str, **options: Any) -> None:
        try:
            asked = query.parse(guard(Operator(), vhost), first, last, options["sections"], options["limit"])
        except UnknownVhost as error:
            raise CommandError(f"{printable(str(error))} {_known_vhosts()}") from error
        except query.BadQuery as error:
            raise CommandError(printable(str(error))) from error
        summarise_stale(asked.vhost_days())  # no worker may be running to do it
        text = RENDERERS[options["format"]](report.run(asked))
        if options["output"]:
            options["output"].write_text(text, encoding="utf-8", newline="")
        else:
            self.stdout.write(text, ending="")


def _known_vhosts() -> str:
    names = list(visible_vhosts(Operator()).values_list("name", flat=True)[: VHOSTS_LISTED + 1])
    if not names:
        return "No logs are loaded yet: run `daybook ingest PATH`."
    return f"The vhosts are {', '.join(names[:VHOSTS_LISTED])}{' and more' if names[VHOSTS_LISTED:] else ''}."
