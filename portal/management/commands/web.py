from typing import Any

from django.core.management import CommandParser

from customers.management.base import Subcommand
from portal.serving import supervisor
from portal.serving.webserver import WebServer


class Command(Subcommand):
    help = "Run the web server alone."

    def add_arguments(self, parser: CommandParser) -> None:
        supervisor.add_address_arguments(parser)

    def handle(self, *args: Any, host: str, port: int, **options: Any) -> None:
        WebServer(supervisor.format_address(host, port)).serve()
