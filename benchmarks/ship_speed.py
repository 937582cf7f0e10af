"""Time the shipper's single file, and take its peak memory and its CPU at rest. Linux only."""

import argparse
import gzip
import json
import os
import re
import shutil
import socket
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import date
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from ingest.shipper import wire
from ingest.shipper.bundle import build_single_file
from portal.sample import traffic

TOKEN = "a-token-for-the-benchmark"
# The kernel's figure for a child would include this process's memory at the fork.
WITH_PEAK = """
import runpy, sys
try:
    runpy.run_path(sys.argv.pop(1), run_name="__main__")
finally:
    print(open("/proc/self/status").read())
"""


class Sink(BaseHTTPRequestHandler):
    """A receiver that checks each batch and keeps nothing."""

    def do_POST(self) -> None:
        parts = wire.decode(self.rfile.read(int(self.headers["Content-Length"])))
        self.send_response(200)
        self.end_headers()
        self.wfile.write(json.dumps({"offsets": [part.end for part in parts]}).encode())

    def log_message(self, *_: object) -> None:
        pass


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--lines", type=int, default=1_000_000)
    parser.add_argument("--files", type=int, default=5000)
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--rest", type=float, default=20, help="seconds for which a service at rest is watched")
    options = parser.parse_args()
    os.environ["DAYBOOK_TOKEN"] = TOKEN
    with tempfile.TemporaryDirectory() as folder, ThreadingHTTPServer(("127.0.0.1", 0), Sink) as sink:
        threading.Thread(target=sink.serve_forever, daemon=True).start()
        scratch, url = Path(folder), f"http://127.0.0.1:{sink.server_port}"
        (scratch / "daybook-ship").write_bytes(build_single_file())
        lines = write_logs(scratch, options.lines, options.files)
        (scratch / "filter.toml").write_text(f'[[destinations]]\nto = "{url}"\nskip = "Googlebot|bingbot"')
        cases = {
            "to HTTP": ["--to", url, "few"],
            "to a folder": ["--to", "out", "few"],
            "to both": ["--to", url, "--to", "out", "few"],
            "through a pattern": ["--config", "filter.toml", "few"],
            "from gzip": ["--to", url, "packed"],
            f"{options.files:,} files to HTTP": ["--to", url, "many"],
            f"{options.files:,} files to a folder": ["--to", "out", "many"],
        }
        for name, arguments in cases.items():
            report(name, lines, [once(scratch, arguments) for _ in range(options.runs)])
        with relay(scratch, url) as (address, process):
            report("to a relay", lines, [once(scratch, ["--to", address, "few"]) for _ in range(options.runs)])
            print(f"{'the relay itself':26}{'':18}{peak(Path(f'/proc/{process}/status').read_text()):6.0f} MB")
        for name, logs in (("at rest", "few"), (f"{options.files:,} files at rest", "many")):
            once(scratch, ["--to", url, logs])
            share, megabytes = at_rest(scratch, ["--to", url, logs], options.rest)
            print(f"{name:26}{share:8.1%} of a core{megabytes:6.0f} MB")
    print(f"load average {os.getloadavg()[0]:.1f} on {os.cpu_count()} cores")


def write_logs(scratch: Path, count: int, files: int) -> int:
    """The same lines in a few files, in many, and compressed."""
    traffic.write_logs(scratch / "few", date(2026, 3, 1), 1, count, [f"site{n}.example.com" for n in range(50)])
    data = b"".join(path.read_bytes() for path in sorted(scratch.glob("few/*/*")))
    lines = data.splitlines(keepends=True)
    for name in ("many", "packed"):
        (scratch / name).mkdir()
    (scratch / "packed/access.log.1.gz").write_bytes(gzip.compress(data, 6))
    for n in range(files):
        (scratch / f"many/site{n}.log").write_bytes(b"".join(lines[n::files]))
    print(f"{len(lines):,} lines, {len(data) / 1e6:,.0f} MB")
    return len(lines)


def once(scratch: Path, arguments: list[str]) -> tuple[float, float]:
    for name in ("state", "out"):
        shutil.rmtree(scratch / name, ignore_errors=True)
    command = [sys.executable, "-I", "-S", "-c", WITH_PEAK, "daybook-ship", "--once", "--state", "state", *arguments]
    started = time.perf_counter()
    done = subprocess.run(command, cwd=scratch, stdout=subprocess.PIPE, text=True, check=True)
    assert "wait" not in done.stdout.partition("Name:")[0]
    return time.perf_counter() - started, peak(done.stdout)


def report(name: str, lines: int, runs: list[tuple[float, float]]) -> None:
    seconds, peaks = zip(*runs, strict=True)
    print(f"{name:26}{lines / statistics.median(seconds):10,.0f} lines/s{max(peaks):6.0f} MB", flush=True)


@contextmanager
def service(scratch: Path, arguments: list[str]) -> Iterator[int]:
    command = [sys.executable, "-I", "-S", "daybook-ship", *arguments]
    with subprocess.Popen(command, cwd=scratch, stderr=subprocess.PIPE) as process:
        try:
            assert process.stderr and process.stderr.readline()
            yield process.pid
        finally:
            process.terminate()


@contextmanager
def relay(scratch: Path, url: str) -> Iterator[tuple[str, int]]:
    with socket.create_server(("127.0.0.1", 0)) as spare:
        port = spare.getsockname()[1]
    (scratch / "relay.toml").write_text(
        f'[relay]\nlisten = "{port}"\nsenders = [{{ server = "web1", token = "{TOKEN}" }}]'
    )
    with service(scratch, ["--config", "relay.toml", "--state", "spool", "--to", url]) as process:
        yield f"http://127.0.0.1:{port}", process


def at_rest(scratch: Path, arguments: list[str], seconds: float) -> tuple[float, float]:
    with service(scratch, ["--state", "state", *arguments]) as process:
        time.sleep(3)
        before = cpu_seconds(process)
        time.sleep(seconds)
        return (cpu_seconds(process) - before) / seconds, peak(Path(f"/proc/{process}/status").read_text())


def cpu_seconds(process: int) -> float:
    fields = Path(f"/proc/{process}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def peak(status: str) -> float:
    return int(re.findall(r"VmHWM:\s*(\d+)", status)[0]) * 1024 / 1e6


if __name__ == "__main__":
    main()
