"""Made-up logs for the installation that scripts/save-release builds."""

import json
import random
from datetime import UTC, datetime, timedelta, timezone

from tests import error_logs
from tests.logs import FIREFOX, line

GOOGLEBOT = "Mozilla/5.0 (compatible; Googlebot/2.1; +http://www.google.com/bot.html)"
IPHONE = (
    "Mozilla/5.0 (iPhone; CPU iPhone OS 17_3 like Mac OS X) AppleWebKit/605.1.15 (KHTML, like Gecko) "
    "Version/17.3 Mobile/15E148 Safari/604.1"
)
VISITORS = [
    ("192.0.2.1", FIREFOX),
    ("192.0.2.2", IPHONE),
    ("198.51.100.7", FIREFOX),
    ("2001:db8::5", IPHONE),
    ("203.0.113.9", GOOGLEBOT),
    ("203.0.113.20", "curl/8.5.0"),
]
PATHS = [
    *("/", "/", "/about", "/products/tea?utm_source=letter", "/caf%C3%A9", "/style.css", "/files/manual.pdf"),
    "/e?action=play&platform=ios&user_id=42&v1=intro",
    "/daybook-timing?uid=5&pn=HOME&ets=load:1625",
]
REFERRERS = ["-", "https://www.google.com/", "https://friend.example/links"]
W3C_HEADER = "#Fields: date time cs-method cs-uri-stem c-ip cs(User-Agent) cs-host sc-status sc-bytes time-taken\n"
BERLIN_IN_WINTER = timezone(timedelta(hours=1))


class Traffic:
    """Each method returns a list of new lines, spread over the two days from `first_day`."""

    def __init__(self):
        self.random = random.Random(1)
        self.requests = 0  # how many have been made up so far

    def make_hits(self, first_day, count):
        self.requests += count
        for time in self.pick_times(first_day, count):
            client, agent = self.random.choice(VISITORS)
            yield {
                "at": time,
                "client": client,
                "agent": agent,
                "path": self.random.choice(PATHS),
                "referrer": self.random.choice(REFERRERS),
                "status": self.random.choice([200, 200, 200, 200, 304, 404, 500]),
                "size": self.random.randrange(100, 90_000),
            }

    def pick_times(self, first_day, count):
        start = datetime.fromisoformat(first_day).replace(tzinfo=UTC)
        # Times come in bursts, so that some visits have several pages.
        bursts = [hour * 3600 for hour in (1, 9, 16, 23, 27, 34, 44)]
        seconds = [burst + second for burst in bursts for second in range(900)]
        return [start + timedelta(seconds=second) for second in sorted(self.random.sample(seconds, count))]

    def shared(self, first_day, count, sites):
        return [line(**hit, vhost=self.random.choice(sites)) for hit in self.make_hits(first_day, count)]

    def combined(self, first_day, count):
        lines = []
        for hit in self.make_hits(first_day, count):
            hit["at"] = hit["at"].astimezone(BERLIN_IN_WINTER)
            lines.append(line(**hit))
        return lines

    def caddy(self, first_day, count, site):
        lines = []
        for hit in self.make_hits(first_day, count):
            request = {"remote_ip": hit["client"], "proto": "HTTP/2.0", "method": "GET", "host": site}
            request |= {"uri": hit["path"], "headers": {"User-Agent": [hit["agent"]]}}
            entry = {"level": "info", "ts": hit["at"].timestamp(), "msg": "handled request", "request": request}
            entry |= {"duration": hit["size"] / 100_000, "size": hit["size"], "status": hit["status"]}
            lines.append(json.dumps(entry) + "\n")
        return lines

    def w3c(self, first_day, count, site):
        lines = [W3C_HEADER]
        for hit in self.make_hits(first_day, count):
            path, agent = hit["path"].partition("?")[0], hit["agent"].replace(" ", "+")
            when = f"{hit['at']:%Y-%m-%d %H:%M:%S}"
            lines.append(f"{when} GET {path} {hit['client']} {agent} {site} {hit['status']} {hit['size']} 25\n")
        return lines

    def nginx_errors(self, first_day, count, sites):
        lines = []
        for time in self.pick_times(first_day, count):
            message = f"upstream timed out after {self.random.randrange(1000)} ms"
            lines.append(error_logs.nginx(message, time, self.random.choice(sites)))
        return lines

    def apache_errors(self, first_day, count, folder):
        lines = []
        for time in self.pick_times(first_day, count):
            message = f"AH00128: File does not exist: {folder}/{self.random.randrange(1000)}"
            lines.append(error_logs.apache(message, (time - error_logs.START).total_seconds()))
        return lines
