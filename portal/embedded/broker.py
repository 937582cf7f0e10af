"""Run the embedded message broker, which is a private Redis, or a folder where no Redis is installed."""

import os
import shutil
import signal
from pathlib import Path
from typing import Any
from urllib.parse import quote

from portal.embedded.server import EmbeddedServer
from portal.home import make_private_folder


def find_redis_program() -> str | None:
    """Return the path of the Redis or Valkey server to run, or None if none is installed."""
    chosen = os.environ.get("DAYBOOK_REDIS_SERVER")
    if chosen:
        return shutil.which(chosen)
    return shutil.which("redis-server") or shutil.which("valkey-server")


class Redis(EmbeddedServer):
    """A Redis that listens only on a Unix socket."""

    name = "redis"
    stop_signal = signal.SIGTERM

    @property
    def socket(self) -> Path:
        return self.sockets / "redis.sock"

    @property
    def pid_file(self) -> Path:
        return self.data / "run" / "redis.pid"

    def start(self) -> None:
        command = [str(find_redis_program())]
        command += ["--port", "0"]
        command += ["--unixsocket", str(self.socket)]
        command += ["--unixsocketperm", "700"]
        command += ["--pidfile", str(self.pid_file)]
        # Nothing is saved: messages only say "look now", and the ledger knows what is pending.
        command += ["--save", ""]
        self._spawn(command, cwd=self.pid_file.parent)


def make_celery_settings(data: Path) -> tuple[str, dict[str, Any]]:
    """Return the broker's URL and its transport options."""
    if find_redis_program():
        return f"redis+socket://{quote(str(Redis(data).socket))}", {}
    folder = str(make_private_folder(data / "queue"))
    return "filesystem://localhost//", {"data_folder_in": folder, "data_folder_out": folder, "control_folder": folder}
