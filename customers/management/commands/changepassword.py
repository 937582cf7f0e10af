from typing import Any

from django.contrib.auth.management.commands import changepassword

from customers import audit


class Command(changepassword.Command):
    def handle(self, *args: Any, **options: Any) -> Any:
        done = super().handle(*args, **options | {"username": (options["username"] or "").lower()})
        audit.record(None, audit.ACCESS, f"Set the password of {options['username']}")
        return done
