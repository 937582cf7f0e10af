"""Time each command, page, export and admin list once, on logs that nothing was tuned to, and list the slowest."""

import argparse
import json
import re
import tempfile
from collections.abc import Iterator
from pathlib import Path

import inputs
from harness import DAYBOOK, Client, environment, portal, run, timed

from reports.dashboard.cards import CARDS

SHAPES = ["another seed, small", "another seed, all paths different", "another seed, many vhosts"]
OF_REPORTS = ["html", "pdf", "xlsx", "csv", "json", "text", "analog"]
OF_DETAIL = ["detail-csv", "detail-parquet", "log"]
PAGES = "/ /list/paths /list/hosts /list/directories /timings /errors /parts/live /parts/sites /reports/ /reports/new"
STAFF_PAGES = "/ /operations /setup /metrics /customers/ /audit /account /api/v1/vhosts /api/v1/usage /admin/"
Timings = Iterator[tuple[str, float]]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--logs", type=Path, help="a folder of logs, instead of generated ones")
    parser.add_argument("--keep", type=Path, metavar="FOLDER", help="keep the generated logs there, for the next time")
    parser.add_argument("--shapes", nargs="+", default=SHAPES, choices=SHAPES)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as kept:
        for logs in (
            [options.logs] if options.logs else [inputs.get(options.keep or Path(kept), n) for n in options.shapes]
        ):
            with tempfile.TemporaryDirectory() as scratch:
                times = dict(measure(logs, Path(scratch)))
            print(f"{logs.name}: {sum(each < 1 for each in times.values())} of {len(times)} took under a second")
            for work, seconds in sorted(times.items(), key=lambda each: -each[1]):
                print(f"{seconds:8.2f} s  {work}", flush=True)


def measure(logs: Path, scratch: Path) -> Timings:
    def command(*arguments: object, name: str = "", **env: str) -> tuple[str, float]:
        return f"daybook {name or arguments[0]}", timed([*DAYBOOK, *map(str, arguments)], environment(data) | env)[0]

    run(data := scratch / "data", "migrate")
    with portal(data) as client:
        yield command("ingest", logs)
        busiest = "Vhost.objects.get(pk=DailySummary.objects.order_by('-requests')[0].vhost_id).name"
        vhost = run(data, "shell", "-v0", "-c", f"print({busiest})").strip()
        ever = {"vhost": vhost, "from": "1990-01-01", "to": "2099-12-31"}
        days = json.loads(client.get("/api/v1/report", **ever, sections="daily"))["sections"]["daily"]
        asked = {"vhost": vhost, "from": days[0]["key"], "to": days[-1]["key"]}
        yield from pages(client, asked)
        report = ["report", *(f"--{name}={value}" for name, value in asked.items())]
        yield command(*report)
        yield command(*report, "--sections=all", "--filter=status=200", name="report, all sections, filtered")
        file = max((each for each in logs.rglob("*") if each.is_file()), key=lambda each: each.stat().st_size)
        for arguments in (["inspect", file], ["usage"], ["tail", "--vhost", vhost], ["run"]):
            yield command(*arguments)
        yield command("export", "--vhost", vhost, "--output", scratch / "export.zip")
        yield command("backup", scratch / "backup")
        yield command("rebuild", "--vhost", vhost)
        yield command("forget", file)
        if vhost != "default":
            yield command("erase", "--vhost", vhost, "--yes")
        yield command("prune", DAYBOOK_KEEP_DETAIL_DAYS="1")
    data = scratch / "restored"
    yield command("restore", scratch / "backup")


def pages(client: Client, asked: dict[str, str]) -> Timings:
    lists = re.findall(r'href="(/admin/\w+/\w+/)"', client.get("/admin/").decode())
    for path in [*STAFF_PAGES.split(), *dict.fromkeys(lists)]:
        yield path, client.seconds(path)
    for path in [*PAGES.split(), *(f"/parts/card/{name}" for name in CARDS)]:
        yield f"{path}?vhost", client.seconds(path, **asked)
    for path in ("/", "/list/paths"):
        yield f"{path}?vhost&filter", client.seconds(path, **asked, filter="status=200")
    yield "/list/paths?vhost&q", client.seconds("/list/paths", **asked, q="news")
    yield "API, breakdown", client.seconds("/api/v1/report", **asked, by="path,country")
    for format in OF_REPORTS:
        yield f"API, all sections as {format}", client.seconds("/api/v1/report", **asked, sections="all", format=format)
    for format in OF_DETAIL:
        yield f"API, {format}", client.seconds("/api/v1/report", **asked, format=format)


if __name__ == "__main__":
    main()
