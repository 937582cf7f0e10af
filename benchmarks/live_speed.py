"""Write logs at a steady rate, have real shippers send them to `daybook up`, and see how far the reports lag behind."""

import argparse
import json
import socket
import statistics
import subprocess
import tempfile
import threading
import time
import urllib.request
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path
from urllib.parse import urlencode

from harness import DAYBOOK, environment

from portal.sample import traffic

SAMPLE = 400_000
EMAIL = "bench@example.com"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rate", type=int, default=20_000, help="lines a second, from all servers together")
    parser.add_argument("--seconds", type=int, default=300)
    parser.add_argument("--servers", type=int, default=12)
    parser.add_argument("--vhosts", type=int, default=50)
    parser.add_argument("--logs", type=Path, help="a folder of today's logs of site1.example.com, to load first")
    options = parser.parse_args()
    today, vhosts = datetime.now(UTC).date(), [f"site{n + 1}.example.com" for n in range(options.vhosts)]
    sample = [line for _, _, line in traffic.make_day_of_lines(today, SAMPLE, vhosts, 1, 0)]
    with tempfile.TemporaryDirectory() as scratch, ExitStack() as stack:
        env = environment(Path(scratch, "data"))

        def run(*arguments: object) -> str:
            command = [*DAYBOOK, *map(str, arguments)]
            return subprocess.check_output(command, env=env, text=True, input="only for the benchmark").strip()

        with socket.create_server(("127.0.0.1", 0)) as probe:
            url = f"http://127.0.0.1:{(port := probe.getsockname()[1])}"
        before = json.loads(run("ingest", "--json", options.logs))["loaded"] if options.logs else 0
        run("adduser", EMAIL, "--staff", "--password-stdin")
        stack.enter_context(running([*DAYBOOK, "up", "--port", str(port)], env))
        files = [Path(scratch, f"web{n}.log") for n in range(options.servers)]
        for file in files:
            file.touch()
            token = {"DAYBOOK_TOKEN": run("token", "--server", file.stem)}
            ship = ["ship", "--state", f"{file}.state", "--to", url, str(file)]
            stack.enter_context(running([*DAYBOOK, *ship], env | token))
        headers = {"Authorization": f"Bearer {run('token', EMAIL)}"}

        def ask(path: str) -> dict:
            with urllib.request.urlopen(urllib.request.Request(url + path, headers=headers)) as response:
                return dict(json.load(response))

        def counted() -> int:
            if not (names := [vhost["name"] for vhost in ask("/api/v1/vhosts")["vhosts"]]):
                return 0
            asked = urlencode({"vhost": names, "from": today, "to": "2999-01-01", "sections": "status"}, doseq=True)
            return int(ask(f"/api/v1/report?{asked}")["totals"]["requests"] - before)

        def waiting() -> float:
            with urllib.request.urlopen(urllib.request.Request(f"{url}/metrics", headers=headers)) as response:
                return next(float(line.split()[1]) for line in response if line.startswith(b"daybook_waiting_bytes"))

        measure(options.rate, options.seconds, lambda count: write(files, sample, count), counted, waiting)


def write(files: list[Path], sample: list[str], count: range) -> None:
    """The sample again and again, at the present time, and each round from other addresses."""
    stamp = f"[{datetime.now(UTC):%d/%b/%Y:%T} +0000]"
    for number, path in enumerate(files):
        with path.open("a") as file:
            for n in count[number :: len(files)]:
                head, _, rest = sample[n % SAMPLE].partition(" - - [")
                head = head if ":" in head[-6:] else f"{head.rpartition('.')[0]}.{(n // SAMPLE + len(head)) % 256}"
                file.write(f"{head} - - {stamp}{rest[27:]}")


def measure(
    rate: int, seconds: int, add: Callable[[range], None], counted: Callable[[], int], waiting: Callable[[], float]
) -> None:
    times: list[float] = []  # at which each second's lines were written

    def keep_writing() -> None:
        for second in range(seconds):
            time.sleep(max(0, started + second - time.monotonic()))
            add(range(second * rate, (second + 1) * rate))
            times.append(time.monotonic())

    started, lags, backlog, lines = time.monotonic(), [], [], 0
    threading.Thread(target=keep_writing, daemon=True).start()
    while lines < rate * seconds and time.monotonic() < started + seconds + 600:
        time.sleep(2)
        with suppress(OSError):
            lines = counted()
            backlog.append(waiting())
        if lines // rate < len(times):
            lags.append(time.monotonic() - times[lines // rate])
    print(f"{lines:,} of {rate * seconds:,} lines counted, {time.monotonic() - times[-1]:.0f} s after the last")
    print(f"Writing took {times[-1] - started:.0f} s. At most {max(backlog) / 1e6:.0f} MB waited in the intake")
    print(f"Age of the oldest line not in the report: median {statistics.median(lags):.0f} s, most {max(lags):.0f} s")


@contextmanager
def running(command: list[str], env: dict[str, str]) -> Iterator[None]:
    with subprocess.Popen(command, env=env, stdout=subprocess.DEVNULL) as process:
        try:
            yield
        finally:
            process.terminate()


if __name__ == "__main__":
    main()
