import os
from typing import Any

from django.core.management import CommandParser
from django.core.wsgi import get_wsgi_application
from django.db import connections
from django.urls import get_resolver
from gunicorn.app.base import BaseApplication

from customers.management.base import Subcommand
from portal import supervisor


class WebServer(BaseApplication):  # type: ignore[misc]
    def __init__(self, bind: str) -> None:
        self.bind = bind
        super().__init__()

    def load_config(self) -> None:
        settings = {
            "bind": self.bind,
            "workers": min(4, max(2, os.cpu_count() or 1)),
            "threads": 4,
            "graceful_timeout": 3,
            "loglevel": "warning",
            "limit_request_line": 8190,
            "control_socket_disable": True,
        }
        for name, value in settings.items():
            self.cfg.set(name, value)

    def load(self) -> Any:
        """Runs in each worker after the fork, which Polars' threads would not survive."""
        get_resolver().url_patterns  # noqa: B018 (imports the views before the first request)
        return get_wsgi_application()


class Command(Subcommand):
    help = "Run the web server alone."

    def add_arguments(self, parser: CommandParser) -> None:
        supervisor.add_address_arguments(parser)

    def handle(self, *args: Any, host: str, port: int, **options: Any) -> None:
        connections.close_all()
        server = WebServer(supervisor.address(host, port))
        master = os.getpid()
        try:
            server.run()
        except SystemExit as exit:
            if os.getpid() != master:  # a forked worker must not unwind into the master's clean-up
                os._exit(exit.code if isinstance(exit.code, int) else 0)
            raise
