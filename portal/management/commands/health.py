import time
from typing import Any

from django.conf import settings
from django.core.management import CommandError, CommandParser

from customers.management.base import Subcommand
from portal.celery import heartbeat_file
from portal.serving import supervisor


class Command(Subcommand):
    help = "Exit with 0 if one part of the portal is at work on this machine."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("part", choices=["web", "worker", "scheduler"])

    def handle(self, *args: Any, part: str, **options: Any) -> None:
        if part == "web":
            if not supervisor.is_serving(settings.HOST, settings.PORT):
                raise CommandError(f"Port {settings.PORT} does not answer /healthz with 200.")
            return
        patience = max(60, 3 * settings.SWEEP_SECONDS)
        heartbeat = heartbeat_file(part)
        if not heartbeat.exists() or heartbeat.stat().st_mtime < time.time() - patience:
            raise CommandError(f"The {part} has handled no task in the last {patience:.0f} seconds.")
