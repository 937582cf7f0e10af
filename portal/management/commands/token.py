import argparse
from datetime import timedelta
from typing import Any

from django.core.management import CommandError, CommandParser
from django.utils import timezone

from customers import audit, people, tokens
from customers.management.base import Subcommand
from ingest.collect.feeds import tokens as server_tokens
from ingest.models import ServerToken


def _days(text: str) -> timedelta:
    if not (text.isdecimal() and 0 < int(text) <= 36_500):
        raise argparse.ArgumentTypeError("give a number of days, from 1 to 36500")
    return timedelta(int(text))


class Command(Subcommand):
    help = (
        "Print a new token, which is shown only once. A person's reads what they may read, through the API. "
        "A server's sends its logs to the intake."
    )

    def add_arguments(self, parser: CommandParser) -> None:
        whose = parser.add_mutually_exclusive_group(required=True)
        whose.add_argument("email", metavar="EMAIL", nargs="?")
        whose.add_argument("--server", metavar="S")
        relayed = "for a relay: a server whose logs it may pass on; repeats"
        parser.add_argument("--for", dest="relays_for", metavar="S", action="append", default=[], help=relayed)
        parser.add_argument("--days", type=_days, metavar="N", help="a person's expires after so many; default: never")
        parser.add_argument("--revoke", action="store_true", help="end all the tokens of this person or server instead")

    def handle(self, *args: Any, email: str | None, server: str, relays_for: list[str], **options: Any) -> None:
        if email is None:
            if options["days"]:
                raise CommandError("--days goes with EMAIL.")
            if not all(
                name == name.strip() and name.isprintable() and 0 < len(name) <= 100 for name in [server, *relays_for]
            ):
                raise CommandError("A server's name is 1 to 100 printable characters, with no space at either end.")
            held: Any = ServerToken.objects.filter(server__name=server)
        elif relays_for:
            raise CommandError("--for goes with --server.")
        elif (user := people.find(email)) and (user.has_access() or options["revoke"]):
            held = user.tokens.all()
        else:
            raise CommandError(f"There is no active login {email}. Create one with `daybook adduser`.")
        if not options["revoke"]:
            expires = options["days"] and timezone.now() + options["days"]
            secret = tokens.issue(user, expires=expires) if email and user else server_tokens.issue(server, relays_for)
            audit.record(None, audit.ACCESS, f"Made the token …{secret[-4:]} of {email or server}")
            self.stdout.write(secret)
        elif count := held.count():
            held.delete()
            audit.record(None, audit.ACCESS, f"Revoked the tokens of {email or server}")
            self.stdout.write(f"Tokens revoked: {count}")
        else:
            raise CommandError(f"{email or server} has no token.")
