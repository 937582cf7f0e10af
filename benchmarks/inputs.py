"""The logs that the benchmarks load. Each is made when it is first asked for, and kept in its folder."""

import gzip
import multiprocessing
import shutil
import subprocess
from collections.abc import Callable
from datetime import date, timedelta
from pathlib import Path

import polars as pl
from polars import col

from portal.sample import traffic

FIRST = date(2026, 3, 1)
LINES = 4_000_000
REPEATS = 12  # of 90 days, for three years


def get(folder: Path, name: str) -> Path:
    if not (logs := folder / name).exists():
        # In a process of its own, or its memory would count as the timed programs'.
        maker = multiprocessing.get_context("spawn").Process(target=_make, args=(folder, name))
        maker.start()
        maker.join()
    assert logs.exists(), f"{name} could not be made"
    return logs


def count(logs: Path) -> int:
    return int(subprocess.check_output("find . -type f -exec zcat -f {} + | wc -l", shell=True, cwd=logs))


def _make(folder: Path, name: str) -> None:
    shutil.rmtree(draft := folder / "draft" / name, ignore_errors=True)
    draft.mkdir(parents=True)
    SHAPES[name](draft, lambda other: get(folder, other))
    draft.rename(folder / name)


Other = Callable[[str], Path]


def _traffic(days: int, lines: int, vhosts: int, servers: int = 2, seed: int = 1) -> Callable[[Path, Other], None]:
    names = [f"site{n}.example.com" for n in range(vhosts)]
    return lambda logs, other: traffic.write_logs(logs, FIRST, days, lines // days, names, servers, seed)


def _gzipped(logs: Path, other: Other) -> None:
    for number, file in enumerate(sorted(other("usual").glob("*/*"))):
        (logs / f"{number}.log.gz").write_bytes(gzip.compress(file.read_bytes(), 6))


def _cut(count: int, source: str) -> Callable[[Path, Other], None]:
    def make(logs: Path, other: Other) -> None:
        lines = _lines(other(source))
        for number, part in enumerate(lines.iter_slices(lines.height // count)):
            _write(part, logs / f"{number:05}.log")

    return make


def _one_day(*, all_paths_differ: bool) -> Callable[[Path, Other], None]:
    """Ten copies of the usual lines, each with clients of its own. Half of the clients go to one vhost."""

    def make(logs: Path, other: Other) -> None:
        vhost, rest = (col("line").str.splitn(" ", 2).struct[n] for n in (0, 1))
        large = pl.when(rest.str.splitn(" ", 2).struct[0].hash() % 2 == 0).then(pl.lit("large.example.com:443"))
        line = (large.otherwise(vhost) + " " + rest).str.replace(r"\[02/Mar", "[01/Mar")
        for number, file in enumerate(sorted(other("usual").glob("*/*"))):
            lines = _lines(file).select(line=line)
            for copy in range(10):
                # A minute apart, or the lines of bots would be the same in each.
                made = _with_other_clients(lines, copy).select(col("line").str.replace(r"\+0000]", f"-000{copy}]"))
                if all_paths_differ:
                    made = _with_own_paths(made, number * 10 + copy)
                _write(made, logs / f"{number}-{copy}.log")

    return make


def _years(logs: Path, other: Other) -> None:
    """The 90 days over and over, each time with clients and stories of its own."""
    lines = _lines(other("one vhost"))
    for repeat in range(REPEATS):
        days = {
            f"[{FIRST + timedelta(n):%d/%b/%Y}": f"[{FIRST + timedelta(n - 90 * repeat):%d/%b/%Y}" for n in range(90)
        }
        line = col("line").str.replace_many(days | {"/news/": f"/news{repeat}/", "/sport/": f"/sport{repeat}/"})
        _write(_with_other_clients(lines.select(line), repeat), logs / f"{REPEATS - repeat:02}.log")


def _all_paths_different(logs: Path, other: Other) -> None:
    _traffic(14, 2_000_000, 3, seed=7)(logs, other)
    for number, file in enumerate(sorted(logs.glob("*/*"))):
        _write(_with_own_paths(_lines(file), number), file)


def _with_own_paths(lines: pl.DataFrame, file_number: int) -> pl.DataFrame:
    start, end = (col("line").str.splitn('"GET /', 2).struct[n] for n in (0, 1))
    own = pl.format('{}"GET /{}/{}', start, pl.int_range(pl.len()) * 1000 + file_number, end)
    return lines.select(line=pl.coalesce(own, "line"))


def _with_other_clients(lines: pl.DataFrame, copy: int) -> pl.DataFrame:
    spellings = {f":443 {first}.": f":443 {first + copy}." for first in (24, 46, 81, 95, 177, 213)}
    return lines.select(col("line").str.replace_many(spellings | {":443 2a0": f":443 2a{copy:x}"}))


def _lines(logs: Path) -> pl.DataFrame:
    return pl.read_lines(sorted(logs.glob("*/*")) if logs.is_dir() else [logs])


def _write(lines: pl.DataFrame, file: Path) -> None:
    lines.write_csv(file, include_header=False, quote_style="never")


SHAPES = {
    "usual": _traffic(2, LINES, 50),
    "gzipped": _gzipped,
    "90 small days": _traffic(90, LINES, 50),
    "5,000 vhosts": _traffic(2, LINES, 5000),
    "2,000 small files": _cut(2000, "usual"),
    "40 million in a day": _one_day(all_paths_differ=False),
    "40 million, all paths different": _one_day(all_paths_differ=True),
    "small": _traffic(30, 100_000, 3),
    "10,000 files": _cut(10_000, "small"),
    "a day": _traffic(1, 2_010_000, 1, 1),
    "one vhost": _traffic(90, 4_500_000, 1, 1),
    "three years": _years,
    "another seed, small": _traffic(7, 20_000, 3, seed=5),
    "another seed, all paths different": _all_paths_different,
    "another seed, many vhosts": _traffic(30, 1_000_000, 5000, servers=10, seed=9),
}
