from typing import Any

from django.core.exceptions import ValidationError
from django.core.management import CommandError, CommandParser

from customers import audit
from customers.management.base import Subcommand
from ingest.ledger import erased_files
from ingest.summaries import stale_days
from portal import leaving
from portal.management import vhost_options


class Command(Subcommand):
    help = "Erase vhosts, or a customer with its vhosts and people. Without --yes, only say what would go."

    def add_arguments(self, parser: CommandParser) -> None:
        vhost_options.add_arguments(parser)
        parser.add_argument("--yes", action="store_true", help="do it")

    def handle(self, *args: Any, yes: bool, **options: Any) -> None:
        vhosts, customers = vhost_options.find_chosen(options)
        extent = leaving.find_extent(vhosts, customers)
        named = ", ".join([*map(str, customers), *leaving.list_extent(extent)])
        stays = leaving.what_stays(extent, customers)
        if not yes:
            lines = [named, leaving.WHAT_GOES]
            if customers:
                lines.append(leaving.OF_CUSTOMERS)
            self.stdout.write("\n".join([*lines, stays, "Nothing is erased yet. To do it, add --yes."]))
            return
        try:
            leaving.erase(vhosts, customers)
        except ValidationError as error:
            raise CommandError(" ".join(error.messages)) from error
        audit.record(None, audit.ACCESS, f"Erased {named}")
        erased_files.scrub()
        stale_days.summarise_stale()
        self.stdout.write(f"Erased {named}.\n{stays}")
