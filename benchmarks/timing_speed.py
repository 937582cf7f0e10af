"""Time `daybook ingest` on one site's day of timing beacons, in Jiffy's own format, and then its reports."""

import argparse
import json
import random
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from harness import DAYBOOK, daybook, environment, timed

from portal.sample import beacons

FILES, IN_A_LINE = 8, 5


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--measures", type=int, default=40_000_000)
    parser.add_argument("--logs", type=Path, help="a folder in which to keep the logs for the next run")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        logs, data = options.logs or Path(scratch, "logs"), Path(scratch, "data")
        if not logs.exists():
            logs.mkdir()
            with ProcessPoolExecutor() as pool:
                list(pool.map(write, (logs / f"{n}.log" for n in range(FILES)), [options.measures // FILES] * FILES))
        seconds, megabytes, lines = daybook(logs, data)
        print(f"{lines:,} lines loaded in {seconds:.1f} s and {megabytes:.0f} MB")
        for section in ("timings", "timings_by_page", "timings_hourly", "timings_by_minute"):
            asked = ["--vhost", "default", "--from", "2026-03-01", "--to", "2026-03-01", "--sections", section]
            seconds, megabytes, output = timed([*DAYBOOK, "report", *asked, "--format", "json"], environment(data))
            count = sum(row["count"] for row in json.loads(output)["sections"][section])
            print(f"{section:18} {seconds:5.1f} s {megabytes:5.0f} MB, {count:,} measures in its rows")


def write(path: Path, measures: int) -> None:
    """One server's day, with a million clients and 2,000 pages in long tails."""
    rng, lines = random.Random(path.name), measures // IN_A_LINE
    with path.open("w") as file:
        for n in range(lines):
            second, client = n * 86_400 // lines, int(1e6 ** rng.random() ** 0.3) * 2_654_435_761 % 2**31 + 2**28
            address = ".".join(map(str, client.to_bytes(4)))
            clock = f"{second // 3600:02}:{second // 60 % 60:02}:{second % 60:02}"
            query = f"uid={rng.getrandbits(76)}&st={1772323200000 + second * 1000}&pn=PAGE_{int(2000 ** rng.random())}"
            file.write(f'{address} [01/Mar/2026:{clock} +0000] "?{query}&ets={beacons.make_timings(rng, 1)}"\n')


if __name__ == "__main__":
    main()
