"""Time loading error events, all of one vhost, and searching them over HTTP. Nothing is cached between requests."""

import argparse
import json
import random
import statistics
import tempfile
import time
from datetime import UTC, date, datetime, timedelta
from pathlib import Path

from harness import Client, portal, run

from portal.sample import error_log, traffic

VHOST, SERVERS, DAYS = "site.example.com", 4, 30
SEARCHES = {
    "no search": {},
    "a word that never occurs": {"search": "zebra"},
    "a number that never occurs": {"search": "404.404"},
    "common words and one that never occurs": {"search": "client request server zebra"},
    "a word in the oldest event alone": {"search": "needle"},
    "a word in every event": {"search": "client"},
    "three words in every event": {"search": "client request server"},
    "a word and a level": {"search": "upstream", "level": "error"},
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--events", type=int, default=5_000_000)
    parser.add_argument("--runs", type=int, default=5)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        logs, data = Path(scratch, "logs"), Path(scratch, "data")
        write_logs(logs, options.events)
        started = time.monotonic()
        run(data, "ingest", str(logs))
        with portal(data) as client:
            seconds = time.monotonic() - started
            raw, stored = (
                sum(p.stat().st_size for p in folder.rglob("*.*")) / 1e6 for folder in (logs, data / "errors")
            )
            print(
                f"{options.events / seconds:,.0f} events a second, start-up included; {raw:,.0f} MB as {stored:,.0f} MB"
            )
            measure(client, options.runs)


def write_logs(folder: Path, events: int) -> None:
    """Messages come from a pool. Each event has its own time, connection and client, so no two are alike."""
    lines = traffic.make_day_of_lines(date(2026, 3, 1), 1_000_000, [VHOST], 1, seed=1)
    pool = [
        text.partition("*")[2].partition(" ")[2] for *_, line in lines if (text := error_log.make_error_entry(line))
    ]
    halves = [(text.partition(", client: ")[0], text.partition(", server: ")[2]) for text in pool]
    rng, each, start = random.Random(1), events // (SERVERS * DAYS) + 1, datetime(2026, 3, 1, tzinfo=UTC)
    folder.mkdir()
    for number in range(SERVERS * DAYS):
        midnight = start + timedelta(number // SERVERS)
        with (folder / f"web{number % SERVERS}-error.log-{midnight:%Y%m%d}").open("w") as file:
            for n, (message, rest) in enumerate(rng.choices(halves, k=each)):
                file.write(
                    f"{midnight + timedelta(n / each):%Y/%m/%d %H:%M:%S} [error] 81{n % 4}#0: *{rng.getrandbits(24)} "
                    f"{message if number or n else 'needle'}, client: {'.'.join(map(str, rng.randbytes(4)))}, "
                    f"server: {rest}"
                )


def measure(client: Client, runs: int) -> None:
    def seconds(path: str, **parameters: str) -> str:
        times = []
        for _ in range(runs):
            started = time.monotonic()
            client.get(path, vhost=VHOST, q=parameters.get("search", ""), **parameters)
            times.append(time.monotonic() - started)
        return f"{statistics.median(times):.2f} s"

    print(f"{json.loads(client.get('/api/v1/errors/groups', vhost=VHOST))['events']:,} events")
    for name, search in SEARCHES.items():
        print(
            f"{name:40} page {seconds('/errors', **search)}, API {seconds('/api/v1/errors', **search)}, "
            f"counts {seconds('/errors/parts/overview', **search)}, "
            f"groups {seconds('/errors', view='groups', **search)}",
            flush=True,
        )


if __name__ == "__main__":
    main()
