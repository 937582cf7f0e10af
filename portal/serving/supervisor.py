"""Running the web server, worker and scheduler as children that end with their parent."""

import argparse
import logging
import os
import signal
import subprocess
import sys
import threading
import time
from contextlib import closing, suppress
from http.client import HTTPConnection

from django.conf import settings

logger = logging.getLogger(__name__)
SUPERVISED = "DAYBOOK_SUPERVISED"
SECONDS_TO_STOP = 4  # then they are killed, which loses nothing: unfinished work is still in the ledger
SECONDS_BETWEEN_STARTS = 5


def add_address_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--port", type=_port, default=settings.PORT, metavar="N", help="default: %(default)s")
    parser.add_argument("--host", default=settings.HOST, help="where to listen; default: %(default)s")


def is_serving(host: str, port: int) -> bool:
    reachable = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
    with suppress(OSError), closing(HTTPConnection(reachable, port, timeout=10)) as connection:
        connection.request("GET", "/healthz", headers={"Host": "localhost"})
        return connection.getresponse().status == 200
    return False


def address(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


def _port(text: str) -> int:
    if not text.isdecimal() or not 0 < int(text) < 65536:
        raise argparse.ArgumentTypeError("a port is a number from 1 to 65535")
    return int(text)


class Child:
    def __init__(self, arguments: list[str], environment: dict[str, str]) -> None:
        self.arguments, self.environment = arguments, environment
        self._start()

    def _start(self) -> None:
        self.started = time.monotonic()
        self.process = subprocess.Popen(
            [sys.executable, "-P", "-m", "portal", *self.arguments],
            env={**os.environ, **self.environment, SUPERVISED: "1"},
            stdin=subprocess.PIPE,
            start_new_session=True,
        )

    def keep_running(self) -> None:
        if self.process.poll() is not None and time.monotonic() - self.started > SECONDS_BETWEEN_STARTS:
            logger.warning("The %s ended with %s; starting it again", self.arguments[0], self.process.returncode)
            self.kill()
            self._start()

    def kill(self) -> None:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self.process.pid, signal.SIGKILL)
        self.process.communicate()


def stop(children: list[Child]) -> None:
    for stopping in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(stopping, signal.SIG_IGN)  # a second Ctrl-C must not cut the clean-up short
    deadline = time.monotonic() + SECONDS_TO_STOP
    for child in children:
        child.process.terminate()
    for child in children:
        with suppress(subprocess.TimeoutExpired):
            child.process.wait(max(0, deadline - time.monotonic()))
        child.kill()


def end_with_parent() -> None:
    """In a child: its standard input closes when the parent dies, however that happens."""

    def wait() -> None:
        os.read(0, 1)
        os.kill(os.getpid(), signal.SIGTERM)

    if os.environ.pop(SUPERVISED, None):
        threading.Thread(target=wait, daemon=True).start()
