"""The sample logs that `up --sample` shows: two servers and four sites, with their errors, up to the present moment."""

import glob
import math
import random
import re
from datetime import UTC, date, datetime, timedelta
from itertools import takewhile
from pathlib import Path

from django.utils import timezone

from portal.sample import beacons, error_log, traffic

VHOSTS = ["news.example.com", "sport.example.com", "shop.example.net", "club.example.org"]
CUSTOMER_VHOSTS = VHOSTS[:2]
DAYS = 62
SERVERS = 2
_PAGE_SENT = re.compile(r'("GET /[^. ]* HTTP/[0-9.]+") 200 [0-9]+')


def write_until_now(folder: Path) -> str:
    """Returns the pattern of the files. A later call lets them grow, as real logs would."""
    now = datetime.now(UTC)
    written = sorted(path.name for path in folder.glob(f"web{SERVERS}/2*.log"))
    for day in (now.date() - timedelta(back) for back in reversed(range(DAYS))):
        if written and f"{day}.log" < written[-1]:
            continue
        until = (now - datetime.combine(day, datetime.min.time(), UTC)).total_seconds()
        lines = traffic.day_of_lines(day, lines_on(day), VHOSTS, SERVERS, seed=1)
        lines = beacons.added_to(_with_outage(day, lines))
        lines = list(takewhile(lambda line: line[0] <= until, lines))  # noqa: B023
        for server in range(SERVERS):
            path = folder / f"web{server + 1}" / f"{day}.log"
            path.parent.mkdir(parents=True, exist_ok=True)
            own = [text for _, writer, text in lines if writer == server]
            if errors := "".join(error_log.error_for(text, timezone.get_default_timezone()) for text in own):
                path.with_name(f"error-{day}.log").write_text(errors)
            path.write_text("".join(map(_timed, own)))
    return f"{glob.escape(str(folder))}/{{server}}/*.log"


def _with_outage(day: date, lines: list[tuple[int, int, str]]) -> list[tuple[int, int, str]]:
    """Every eleventh day, pages fail for most of an hour."""
    start = (9 + day.toordinal() % 7) * 3600 if day.toordinal() % 11 == 0 else math.inf
    return [
        (second, server, _PAGE_SENT.sub(r"\1 502 350", text) if start <= second < start + 3000 else text)
        for second, server, text in lines
    ]


def _timed(line: str) -> str:
    """With a response time, as nginx logs it. Files are quick, and searches slow."""
    usual = 0.6 if "GET /search" in line else 0.004 if "." in line.split('"')[1].partition(" HTTP")[0] else 0.08
    return f"{line.rstrip()} rt={usual * random.Random(line).lognormvariate(0, 0.7):.3f}\n"


def lines_on(day: date) -> int:
    """Quiet weekends, a slow swell, and now and then a story that takes off."""
    rng = random.Random(day.toordinal())
    weekly = 0.72 if day.weekday() >= 5 else 1
    swell = 1 + 0.25 * math.sin(day.toordinal() / 23)
    return int(4000 * weekly * swell * rng.uniform(0.9, 1.1) * (1.7 if rng.random() < 0.06 else 1))
