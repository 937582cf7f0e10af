"""Time the dashboard, its cards and the API over HTTP, on 90 days of one vhost. Nothing is cached between requests."""

import argparse
import json
import statistics
import tempfile
from datetime import date
from pathlib import Path

from harness import Client, portal, run

from portal.sample import traffic
from reports.dashboard.cards import CARDS

FILTERS = [["country=DE"], ["page=/"], ["source=Google"], ["device=desktop"], ["status=200"]]
FILTERS += [["status=500", "device=phone", "country=DE"]]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--logs", type=Path, help="a folder of one vhost's logs, instead of generated ones")
    parser.add_argument("--lines", type=int, default=4_500_000)
    parser.add_argument("--runs", type=int, default=3)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        logs = options.logs or Path(scratch, "logs")
        if not options.logs:
            traffic.write_logs(logs, date(2026, 3, 1), 90, options.lines // 90, ["site.example.com"], servers=1)
        run(data := Path(scratch, "data"), "ingest", str(logs))
        with portal(data) as client:
            measure(client, options.runs)


def measure(client: Client, runs: int) -> None:
    vhost = json.loads(client.get("/api/v1/vhosts"))["vhosts"][0]["name"]
    ever = {"vhost": vhost, "from": "2000-01-01", "to": "2099-12-31"}
    days = json.loads(client.get("/api/v1/report", **ever, sections="daily"))["sections"]["daily"]
    every_day = {"from": days[0]["key"], "to": days[-1]["key"]}

    def seconds(path: str, /, **parameters: object) -> float:
        times: list[float] = []
        while len(times) < (max(runs, 5) if times and times[0] > 0.9 else runs):  # near a second, chance matters
            times.append(client.seconds(path, **{"vhost": vhost, "period": "all", **parameters}))
        return statistics.median(times)

    for filters in [[], *FILTERS]:
        cards = {
            tab: seconds(f"/parts/card/{name}", filter=filters, **{name: tab})
            for name, card in CARDS.items()
            for tab in card.tabs
        }
        slowest = ", ".join(f"{tab} {cards[tab]:.2f}" for tab in sorted(cards, key=cards.__getitem__)[:-4:-1])
        print(
            f"{' '.join(filters) or 'no filter':36} headline {seconds('/', filter=filters):.2f} s, "
            f"median card {statistics.median(cards.values()):.2f} s, "
            f"{sum(each > 1 for each in cards.values())} of {len(cards)} over 1 s; slowest: {slowest}",
            flush=True,
        )
    print(f"Full list of paths {seconds('/list/paths'):.2f} s")
    for format in ("json", "csv", "html", "xlsx", "pdf", "analog"):
        usual, whole = (seconds("/api/v1/report", **every_day, sections=each, format=format) for each in ("", "all"))
        print(f"API, {format:7} usual sections {usual:.2f} s, all sections {whole:.2f} s")


if __name__ == "__main__":
    main()
