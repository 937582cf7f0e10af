import os
from datetime import date
from pathlib import Path
from typing import Any

from django.core.management import CommandParser
from django.db.models import Q
from django.template.defaultfilters import pluralize

from customers import audit
from customers.access import Grant
from customers.management.base import Subcommand
from ingest.ledger import unknown_owners
from ingest.summaries import stale_days
from portal.management import vhost_options
from reports.archive import exports
from reports.engine.query import Query


def _open_privately(path: str, flags: int) -> int:
    """Open a file that only its owner can read. An export holds people's addresses."""
    return os.open(path, flags, 0o600)


class Command(Subcommand):
    help = "Write all of some vhosts to a zip file, or all the days that are or were a customer's."

    def add_arguments(self, parser: CommandParser) -> None:
        vhost_options.add_arguments(parser)
        parser.add_argument("--output", type=Path, metavar="FILE", required=True)

    def handle(self, *args: Any, output: Path, **options: Any) -> None:
        vhosts, customers = vhost_options.find_chosen(options)
        if customers:
            vhosts = exports.vhosts_of(customers[0])
        stale_days.summarise_stale(Q(vhost__in=vhosts))
        with open(output, "wb", opener=_open_privately) as file:
            if customers:
                exports.write_customer(customers[0], file)
            else:
                grants = [Grant(vhost, date.min, staff=True) for vhost in vhosts]
                exports.write_vhosts(Query(grants, date.min, date.max), file, None)
        audit.record(None, audit.EXPORT, f"All of {', '.join(map(str, customers or vhosts))}")
        self.stdout.write(f"Wrote {output}, with {len(vhosts):,} vhost{pluralize(len(vhosts))}.")
        if customers and (warning := unknown_owners.write_warning()):
            self.stdout.write(warning)
