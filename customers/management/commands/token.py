from typing import Any

from django.core.management import CommandError, CommandParser

from customers import people, tokens
from customers.management.base import Subcommand


class Command(Subcommand):
    help = "Print a new API token, which reads what that person may read. It is shown only once."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("email", metavar="EMAIL")

    def handle(self, *args: Any, email: str, **options: Any) -> None:
        user = people.find(email)
        if user is None or not user.is_active:
            raise CommandError(f"There is no active login {email}. Create one with `daybook adduser`.")
        self.stdout.write(tokens.issue(user))
