"""The embedded message broker: a private Redis, or files where no Redis is installed."""

import os
import shutil
import signal
from pathlib import Path
from typing import Any
from urllib.parse import quote

from portal.embedded.server import Server
from portal.home import private_folder


def redis_program() -> str | None:
    chosen = os.environ.get("DAYBOOK_REDIS_SERVER")
    return shutil.which(chosen) if chosen else shutil.which("redis-server") or shutil.which("valkey-server")


class Redis(Server):
    name = "redis"
    stop_signal = signal.SIGTERM

    @property
    def socket(self) -> Path:
        return self.sockets / "redis.sock"

    @property
    def pid_file(self) -> Path:
        return self.data / "run" / "redis.pid"

    def start(self) -> None:
        # Nothing is saved: messages only say "look now", and the ledger knows what is pending.
        settings = {"port": 0, "unixsocket": self.socket, "unixsocketperm": 700, "pidfile": self.pid_file}
        flags = [word for name, value in settings.items() for word in (f"--{name}", str(value))]
        self._spawn([str(redis_program()), *flags, "--save", ""], cwd=self.pid_file.parent)


def celery_settings(data: Path) -> tuple[str, dict[str, Any]]:
    """The broker's URL and its transport options."""
    if redis_program():
        return f"redis+socket://{quote(str(Redis(data).socket))}", {}
    folder = str(private_folder(data / "queue"))
    return "filesystem://localhost//", {"data_folder_in": folder, "data_folder_out": folder, "control_folder": folder}
