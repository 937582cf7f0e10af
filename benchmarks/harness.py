"""Running and timing Daybook as its users do."""

import http.cookiejar
import json
import os
import socket
import subprocess
import sys
import tempfile
import time
import urllib.request
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from urllib.parse import urlencode

DAYBOOK = [sys.executable, "-m", "portal"]
EMAIL, PASSWORD = "bench@example.com", "only for the benchmark"


def daybook(logs: Path, data: Path, *options: str) -> tuple[float, float, int]:
    """Into an empty installation. Postgres starts and stops within the timed command."""
    timed([*DAYBOOK, "migrate"], environment(data))
    seconds, megabytes, output = timed([*DAYBOOK, "ingest", "--json", *options, str(logs)], environment(data))
    return seconds, megabytes, json.loads(output)["loaded"]


def environment(data: Path) -> dict[str, str]:
    return {name: value for name, value in os.environ.items() if name != "DATABASE_URL"} | {"DAYBOOK_DATA": str(data)}


def timed(command: list[str], env: dict[str, str]) -> tuple[float, float, str]:
    """Seconds, peak memory in MB, and standard output."""
    with tempfile.TemporaryFile("w+", errors="replace") as output:
        started = time.monotonic()
        process = subprocess.Popen(command, env=env, stdout=output, stderr=subprocess.DEVNULL)
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.monotonic() - started
        if status:
            sys.exit(f"{' '.join(command)} failed")
        output.seek(0)
        return seconds, usage.ru_maxrss / 1000, output.read()


class Client:
    server = 0  # the web server's process

    def __init__(self, url: str, token: str = "", email: str = EMAIL) -> None:
        self.url, cookies = url, http.cookiejar.CookieJar()
        self._opener = urllib.request.build_opener(urllib.request.HTTPCookieProcessor(cookies))
        self._opener.addheaders = [("Authorization", f"Bearer {token}")]
        self.get("/login")
        form = {"login": email, "password": PASSWORD, "csrfmiddlewaretoken": next(iter(cookies)).value}
        self._opener.open(f"{url}/login", urlencode(form).encode()).close()

    def get(self, path: str, /, **parameters: object) -> bytes:
        with self._opener.open(f"{self.url}{path}?{urlencode(parameters, doseq=True)}") as response:
            return bytes(response.read())

    def seconds(self, path: str, /, **parameters: object) -> float:
        started = time.monotonic()
        self.get(path, **parameters)
        return time.monotonic() - started

    def peak_megabytes(self) -> float:
        """Of the web server's largest process."""
        children = Path(f"/proc/{self.server}/task/{self.server}/children").read_text().split()
        states = (Path(f"/proc/{child}/status").read_text() for child in children)
        return max(int(state.partition("VmHWM:")[2].split()[0]) for state in states) / 1000


def run(data: Path, *arguments: str) -> str:
    return subprocess.check_output([*DAYBOOK, *arguments], env=environment(data), text=True, input=PASSWORD)


@contextmanager
def portal(data: Path) -> Iterator[Client]:
    """A web server, and a client that is logged in as staff."""
    run(data, "adduser", EMAIL, "--staff", "--password-stdin")
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    with subprocess.Popen([*DAYBOOK, "web", "--port", str(port)], env=environment(data)) as server:
        try:
            token, client = run(data, "token", EMAIL).strip(), None
            while client is None and server.poll() is None:
                with suppress(OSError):
                    client = Client(f"http://127.0.0.1:{port}", token)
                time.sleep(0.2)
            assert client is not None, "The web server ended."
            client.server = server.pid
            yield client
        finally:
            server.terminate()
