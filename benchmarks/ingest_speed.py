"""Time `daybook ingest` and one Analog run with all its sections, on the same logs."""

import argparse
import json
import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from datetime import date
from pathlib import Path

from portal import traffic

DAYBOOK = [sys.executable, "-m", "portal"]
ANALOG_SETTINGS = r"""
APACHELOGFORMAT (%v:%p %h %l %u %t \"%r\" %>s %b \"%{Referer}i\" \"%{User-Agent}i\")
ALL ON
OUTPUT COMPUTER
DNS NONE
WARNINGS OFF
INTSEARCHENGINE /* q,s
"""
# Without its list of search engines and robots, Analog leaves the sections on them empty.
STOCK_SETTINGS = Path("/etc/analog.cfg")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--logs", type=Path, help="a folder of vhost_combined logs, instead of generated ones")
    parser.add_argument("--lines", type=int, default=4_000_000)
    parser.add_argument("--days", type=int, default=2)
    parser.add_argument("--vhosts", type=int, default=50)
    parser.add_argument("--runs", type=int, default=3)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        logs = options.logs or Path(scratch, "logs")
        if not options.logs:
            vhosts = [f"site{n}.example.com" for n in range(options.vhosts)]
            shape = (logs, date(2026, 3, 1), options.days, options.lines // options.days, vhosts)
            with ProcessPoolExecutor(1) as apart:  # or its memory would count as the timed programs'
                apart.submit(traffic.write_logs, *shape).result()
        files = sorted(path for path in logs.rglob("*") if path.is_file())
        runs = [(daybook(logs, Path(scratch, f"data{n}")), analog(files, Path(scratch))) for n in range(options.runs)]
        nightly = collected(logs, Path(scratch, "nightly"))
    medians = []
    for name, results in zip(("Daybook", "Analog"), zip(*runs, strict=True), strict=True):
        seconds, megabytes, lines = zip(*results, strict=True)
        medians.append(statistics.median(seconds))
        spread = f"({min(seconds):.1f} to {max(seconds):.1f})"
        print(f"{name:8} {medians[-1]:5.1f} s {spread:16} {max(megabytes):5.0f} MB {lines[0]:>12,} lines counted")
    print(f"Daybook is {medians[1] / medians[0]:.2f} times as fast")
    print(f"Collect, split and summarise: {nightly:.1f} s, {nightly / medians[0]:.2f} times as long as ingest")


def daybook(logs: Path, data: Path, *options: str) -> tuple[float, float, int]:
    """Into an empty installation. Postgres starts and stops within the timed command."""
    timed([*DAYBOOK, "migrate"], environment(data))
    seconds, megabytes, output = timed([*DAYBOOK, "ingest", "--json", *options, str(logs)], environment(data))
    return seconds, megabytes, json.loads(output)["loaded"]


def collected(logs: Path, data: Path) -> float:
    source = f"Source.objects.create(name='logs', location={str(logs.absolute())!r})"
    timed([*DAYBOOK, "shell", "-c", source], environment(data))
    return timed([*DAYBOOK, "run", "collect", "split", "summarise"], environment(data))[0]


def environment(data: Path) -> dict[str, str]:
    return {name: value for name, value in os.environ.items() if name != "DATABASE_URL"} | {"DAYBOOK_DATA": str(data)}


def analog(files: list[Path], scratch: Path) -> tuple[float, float, int]:
    settings = scratch / "analog.cfg"
    stock = re.findall(r"^(?:SEARCHENGINE|ROBOTINCLUDE) .*\n", STOCK_SETTINGS.read_text(), re.MULTILINE)
    settings.write_text(ANALOG_SETTINGS + "".join(stock) + "".join(f"LOGFILE {file}\n" for file in files))
    seconds, megabytes, output = timed(["analog", "-G", f"+g{settings}"], dict(os.environ))
    return seconds, megabytes, sum(map(int, re.findall(r"^x\t(?:SR|FL|RR)\t(\d+)", output, re.MULTILINE)))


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


if __name__ == "__main__":
    main()
