from typing import Any

from django.contrib.auth.management.commands import changepassword

from customers import audit


class Command(changepassword.Command):
    def handle(self, *args: Any, **options: Any) -> Any:
        address = (options["username"] or "").lower()  # as addresses are stored
        done = super().handle(*args, **options | {"username": address})
        audit.record(None, audit.ACCESS, f"Set the password of {options['username']}")
        return done
