"""`daybook sqlrole`: read-only database roles for BI tools."""

from typing import Any
from urllib.parse import quote

from django.conf import settings
from django.core.management import CommandError, CommandParser
from django.db import ProgrammingError, connection

from customers import audit
from customers.management.base import Subcommand
from reports import sql_roles


class Command(Subcommand):
    help = "Create a read-only Postgres role for staff's BI tools, and print its address. It sees every vhost."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("name", metavar="NAME", help="for a role that exists, this sets a new password")
        parser.add_argument("--drop", action="store_true", help="remove the role")

    def handle(self, *args: Any, name: str, drop: bool, **options: Any) -> None:
        try:
            if drop:
                sql_roles.drop(name)
                audit.record(None, audit.ACCESS, f"Dropped the SQL role {name}")
                return
            password = sql_roles.create(name)
        except sql_roles.BadRole as error:
            raise CommandError(str(error)) from error
        except ProgrammingError as error:
            hint = "The user in DATABASE_URL needs CREATEROLE, and must own the database."
            raise CommandError(f"Postgres refused: {str(error).splitlines()[0]}. {hint}") from error
        audit.record(None, audit.ACCESS, f"Gave the SQL role {name} a new password")
        self.stdout.write(f"postgresql://{name}:{password}@{self._locate_database()}")

    def _locate_database(self) -> str:
        """Return the database's HOST:PORT/NAME, and warn if other programs can't reach it there."""
        database = connection.settings_dict
        with connection.cursor() as cursor:
            cursor.execute("SHOW listen_addresses")
            listens = bool(cursor.fetchone()[0])
        host = database["HOST"] or "localhost"
        if settings.EMBEDDED_DATABASE and listens:
            host = "127.0.0.1"
        elif settings.EMBEDDED_DATABASE:
            self.stderr.write(
                "The embedded database has only this private socket. For BI tools, put DAYBOOK_SQL_PORT=5433 in "
                f"{settings.DATA_FOLDER / 'daybook.env'}, restart Daybook, and connect to that port of 127.0.0.1.",
                style_func=str,  # not in the colour of errors
            )
        return f"{quote(host, safe='')}:{database['PORT'] or 5432}/{quote(database['NAME'], safe='')}"
