"""Daybook's speed targets, beside Analog and GoAccess. See docs/performance.md."""

import argparse
import json
import os
import shutil
import signal
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass
from datetime import timedelta
from functools import cached_property
from pathlib import Path
from subprocess import DEVNULL

import inputs
import peers
from harness import DAYBOOK, PASSWORD, Client, daybook, environment, portal, run, timed

from reports.dashboard.cards import CARDS

FIXED = "daily,hour_of_day,status,pages,paths,failures,referrer_sites,browsers,systems,hosts,countries"
SITE = "site0.example.com"
Timing = tuple[float, float, int]  # seconds, peak MB, lines


@dataclass
class Bench:
    kept: Path
    scratch: Path
    runs: int

    def logs(self, name: str) -> Path:
        return inputs.get(self.kept, name)

    def fresh(self) -> Path:
        shutil.rmtree(folder := self.scratch / "work", ignore_errors=True)
        folder.mkdir()
        os.sync()
        return folder

    def median(self, program: Callable[[Path, Path], Timing], logs: str, runs: int = 0) -> Timing:
        timings = [program(self.logs(logs), self.fresh()) for _ in range(runs or self.runs)]
        return statistics.median(each[0] for each in timings), max(each[1] for each in timings), timings[0][2]

    @cached_property
    def usual(self) -> Timing:
        return self.median(daybook, "usual")


def show(work: str, seconds: float, megabytes: float = 0, remark: str = "") -> None:
    print(f"{work:58}{seconds:8.2f} s{f'{megabytes:,.0f} MB' if megabytes else '':>10}  {remark}", flush=True)


def agree(*counts: int) -> None:
    if len(set(counts)) != 1:
        sys.exit(f"The totals differ: {counts}")


def ingest(bench: Bench) -> None:
    show("Ingest 4 million lines", *bench.usual[:2])
    for name, program in {"Analog": peers.analog, "The Analog chain": peers.analog_chain}.items():
        seconds, megabytes, lines = bench.median(program, "usual")
        show(f"  {name}", seconds, megabytes, f"Daybook is {seconds / bench.usual[0]:.2f} times as fast")
        agree(lines, bench.usual[2], inputs.LINES)
    print(f"  Each read {lines:,} lines.")


def goaccess(bench: Bench) -> None:
    seconds, megabytes, lines = bench.median(peers.goaccess, "usual", 1)
    show("  GoAccess", seconds, megabytes, f"Daybook is {seconds / bench.usual[0]:.2f} times as fast")
    agree(lines, bench.usual[2])


def shapes(bench: Bench) -> None:
    for name in ("gzipped", "90 small days", "5,000 vhosts", "2,000 small files"):
        seconds, megabytes, lines = bench.median(daybook, name)
        show(f"The same: {name}", seconds, megabytes, f"{seconds / bench.usual[0]:.2f} times as long")
        agree(lines, inputs.count(bench.logs(name)))


def large(bench: Bench) -> None:
    for name in ("40 million in a day", "40 million, all paths different"):
        seconds, megabytes, lines = bench.median(daybook, name, 1)
        show(f"Ingest {name}", seconds, megabytes, f"{seconds / bench.usual[0]:.1f} times as long")
        agree(lines, 10 * inputs.LINES)


def small(bench: Bench) -> None:
    def command(*arguments: object) -> tuple[float, float]:
        return timed([*DAYBOOK, *map(str, arguments)], environment(data))[:2]

    files = bench.logs("10,000 files")
    daybook(files, data := bench.fresh())
    with portal(data):
        command("ingest", files)  # a file that was only just written is read once more
        show("Ingest again, nothing new, 10,000 files", *sorted(command("ingest", files) for _ in range(5))[2])
        asked = ["report", "--vhost", SITE, "--from", inputs.FIRST, "--to", inputs.FIRST + timedelta(29)]
        show("daybook report on a small vhost", *sorted(command(*asked) for _ in range(5))[2])
    log, data = bench.scratch / "growing.log", bench.fresh()
    for head in ("head -n 2000000", "cat"):
        subprocess.run(f"cat '{bench.logs('a day')}'/*/* | {head} > {log}", shell=True, check=True)
        os.sync()
        with portal(data):
            timing = command("ingest", log)
    show("10,000 new lines into one vhost's day of 2 million", *timing)


def days(bench: Bench) -> None:
    logs, data = bench.logs("one vhost"), bench.fresh()
    agree(daybook(logs, data / "data")[2], peers.analog_chain(logs, data)[2])
    theirs, _, lines = sorted(peers.analog_from_caches(data) for _ in range(bench.runs))[bench.runs // 2]
    with portal(data / "data") as client:
        asked = {"vhost": SITE, "sections": FIXED, "to": inputs.FIRST + timedelta(90)}
        times = [
            client.seconds("/api/v1/report", **asked, **{"from": inputs.FIRST + timedelta(n % 3)}) for n in range(9)
        ]
        ours = statistics.median(times)
        show("The fixed sections for 90 days", ours, client.peak_megabytes())
    show(
        f"  Analog, from its daily caches of {lines:,} lines",
        theirs,
        remark=f"Daybook is {theirs / ours:.1f} times as fast",
    )


def years(bench: Bench) -> None:
    lines = daybook(bench.logs("three years"), data := bench.fresh())[2]
    with portal(data) as client:
        asked = {"vhost": SITE, "sections": FIXED, "from": "2020-01-01", "to": "2029-12-31"}
        agree(json.loads(client.get("/api/v1/report", **asked))["totals"]["requests"], lines)
        before = client.get("/api/v1/report", **asked)
        show(
            "The fixed sections for 3 years, unmerged",
            client.seconds("/api/v1/report", **asked),
            client.peak_megabytes(),
        )
    show("  Merging the months, as the worker does", *timed([*DAYBOOK, "run", "summarise"], environment(data))[:2])
    with portal(data) as client:
        assert client.get("/api/v1/report", **asked) == before, "Merging changed the report"
        seconds = statistics.median(client.seconds("/api/v1/report", **asked) for _ in range(5))
        show("  The same report after that", seconds, client.peak_megabytes())


def users(bench: Bench) -> None:
    """Each opens their dashboard with all its cards, and reads it for a while."""
    daybook(bench.logs("90 small days"), data := bench.fresh())
    command = [*DAYBOOK, "ingest", str(bench.logs("usual")), "--server", "other"]
    add = f"people.add_member(f'{{n}}@example.com', {PASSWORD!r}, str(n), [f'site{{n}}.example.com'])"
    with portal(data) as staff:
        run(data, "shell", "-v0", "-c", f"from customers import people\nfor n in range(20): {add}")
        clients = [Client(staff.url, email=f"{n}@example.com") for n in range(20)]

        def browse(number: int) -> list[float]:
            times, period = [], {"from": inputs.FIRST + timedelta(30), "to": inputs.FIRST + timedelta(59)}
            time.sleep(number / 2)
            while loader.poll() is None:
                cards = [f"/parts/card/{name}" for name, card in CARDS.items() if not card.needs]
                times += [clients[number].seconds(path, **period) for path in ["/", "/parts/spikes", *cards]]
                time.sleep(10)
            return times

        loader = subprocess.Popen(command, env=environment(data), stdout=DEVNULL, stderr=DEVNULL)
        with loader, ThreadPoolExecutor(20) as pool:
            times = [each for own in pool.map(browse, range(20)) for each in own]
    remark = f"median {statistics.median(times):.2f} s, {len(times)} requests, no error"
    show("Dashboards of 20 users during an ingest, p95", statistics.quantiles(times, n=20)[-1], remark=remark)


def workers(bench: Bench) -> None:
    """Each worker has one core. Postgres and Redis share those cores, so that one worker gets no help from a second."""
    one, two = (_with_workers(bench, count) for count in (1, 2))
    show("One worker on one core loads 4 million lines, 90 days", one)
    show("Two workers on two cores", two, remark=f"{one / two:.2f} times as fast")


def _with_workers(bench: Bench, count: int) -> float:
    data, logs = bench.fresh(), bench.scratch / "watched"
    logs.unlink(missing_ok=True)
    env = environment(data) | {"DAYBOOK_LOGS": str(logs), "DAYBOOK_SWEEP_SECONDS": "1"}
    waiting = "Log.objects.exists() and not VhostDay.objects.filter(STALE).exists()"
    counted = f"DailySummary.objects.aggregate(n=Sum('requests'))['n'] == {inputs.count(bench.logs('90 small days'))}"
    watch = "import time\nfrom ingest.models import STALE\nfrom django.db.models import Sum\nprint(flush=True)\n"
    watch += f"while not ({waiting} and {counted}): time.sleep(0.3)"
    with ExitStack() as stack:

        def start(cores: str, *arguments: str) -> subprocess.Popen:
            command = ["taskset", "-c", cores, *DAYBOOK, *arguments]
            process = stack.enter_context(subprocess.Popen(command, env=env, stdout=subprocess.PIPE, stderr=DEVNULL))
            stack.callback(process.send_signal, signal.SIGINT)
            return process

        start(cores := ",".join(map(str, range(count))), "scheduler")
        time.sleep(8)
        for core in range(count):
            start(str(core), "worker")
        watcher = start(cores, "shell", "-v0", "-c", watch)
        time.sleep(8)
        logs.symlink_to(bench.logs("90 small days"))
        started = time.monotonic()
        watcher.wait()
        return time.monotonic() - started


PARTS = {part.__name__: part for part in (ingest, goaccess, shapes, small, days, users, workers, large, years)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"all, or some of {', '.join(PARTS)}; default: all but the last two")
    parser.add_argument("--keep", type=Path, metavar="FOLDER", help="keep the generated logs there, for the next time")
    parser.add_argument("--runs", type=int, default=3)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        bench = Bench((options.keep or Path(scratch, "logs")).absolute(), Path(scratch), options.runs)
        for name in PARTS if "all" in options.parts else options.parts or list(PARTS)[:-2]:
            PARTS[name](bench)


if __name__ == "__main__":
    main()
