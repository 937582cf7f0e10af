"""Made-up traffic in vhost_combined, for the sample, the tests and the benchmarks.

People come in visits that are spread over the servers. Sites, pages and clients have long tails, lines are
a little out of order, and a few scanners pose as browsers. The same seed gives the same bytes.
"""

import random
from collections.abc import Iterator, Sequence
from datetime import date, timedelta
from functools import cache
from pathlib import Path

DAY = 86_400
ROTATION = 6 * 3600 + 25 * 60  # as Debian's logrotate, so that each file spans two days
_MONTHS = ["Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec"]
_HOURS = [3, 2, 1, 1, 1, 2, 4, 7, 9, 9, 8, 8, 9, 8, 8, 8, 8, 8, 9, 10, 10, 8, 6, 4]
_DESKS = ["news", "sport", "business", "opinion", "culture", "food", "travel"]
_SUBJECTS = ["harbour", "railway", "museum", "river", "school", "market", "library", "bridge", "festival"]
_ANGLES = ["reopens", "plan-approved", "in-pictures", "explained", "at-100", "budget-row", "guide"]
_FRONT_PAGES = ["/", "/", "/", "/news/", "/sport/", "/subscribe", "/weather", "/about"]
_ASSETS = [f"/static/js/chunk-{n}.js" for n in range(24)] + ["/static/site.css", "/logo.svg", "/favicon.ico"]
_REFERRERS = {
    "-": 34,
    "https://www.google.com/": 30,
    "https://l.facebook.com/": 8,
    "https://www.bing.com/search?q={word}": 5,
    "https://duckduckgo.com/": 4,
    "https://t.co/{token:x}": 4,
    "https://chatgpt.com/": 3,
    "https://www.reddit.com/": 2,
    "https://blog{n}.example.org/{word}": 6,
}
_BOTS = [
    "Mozilla/5.0 (compatible; Googlebot/2.1; +http://www.google.com/bot.html)",
    "Mozilla/5.0 (compatible; bingbot/2.0; +http://www.bing.com/bingbot.htm)",
    "Mozilla/5.0 AppleWebKit/537.36 (KHTML, like Gecko; compatible; GPTBot/1.2; +https://openai.com/gptbot)",
    "curl/8.5.0",
    "python-requests/2.32.3",
]
_CHROME = "AppleWebKit/537.36 (KHTML, like Gecko) Chrome/{major}.0.0.0"
_BROWSERS = {
    f"Mozilla/5.0 (Windows NT 10.0; Win64; x64) {_CHROME} Safari/537.36": 24,
    f"Mozilla/5.0 (Windows NT 10.0; Win64; x64) {_CHROME} Safari/537.36 Edg/{{major}}.0.{{build}}.0": 9,
    f"Mozilla/5.0 (Macintosh; Intel Mac OS X 10_15_7) {_CHROME} Safari/537.36": 10,
    f"Mozilla/5.0 (Linux; Android 1{{minor}}; SM-A{{build}}B) {_CHROME} Mobile Safari/537.36": 26,
    "Mozilla/5.0 (X11; Linux x86_64; rv:{major}.0) Gecko/20100101 Firefox/{major}.0": 6,
    "Mozilla/5.0 (iPhone; CPU iPhone OS 18_{minor} like Mac OS X) AppleWebKit/605.1.15 (KHTML, like Gecko) "
    "Version/18.{minor} Mobile/15E148 Safari/604.1": 25,
}
Requests = Iterator[tuple[int, str]]  # seconds since the first, and the line from request to referrer


def write_logs(
    folder: Path, first: date, days: int, lines: int, vhosts: Sequence[str], servers: int = 2, seed: int = 1
) -> None:
    """Write `lines` a day to FOLDER/webN/access.log-YYYYMMDD."""
    for day in (first + timedelta(n) for n in range(days)):
        files: dict[Path, list[str]] = {}
        for second, server, line in day_of_lines(day, lines, vhosts, servers, seed):
            opened = day - timedelta(second < ROTATION)
            files.setdefault(_log_path(folder, server, opened), []).append(line)
        for path, text in files.items():
            path.parent.mkdir(parents=True, exist_ok=True)
            with path.open("a") as file:
                file.writelines(text)


def day_of_lines(day: date, lines: int, vhosts: Sequence[str], servers: int, seed: int) -> list[tuple[int, int, str]]:
    """Second of the day, server and text, in the order of writing."""
    rng = random.Random(f"{seed} {day}")
    rows: list[tuple[int, int, str]] = []
    while len(rows) < lines:
        vhost, kind = vhosts[_long_tail(rng, len(vhosts))], rng.random()
        person = rng.randrange(max(10, lines // 40)) if kind < 0.5 else rng.getrandbits(40)
        client, agent = _person(random.Random(person + seed))
        if kind < 0.2:
            bot = _long_tail(rng, len(_BOTS))
            client, agent, requests = f"66.249.{64 + bot}.{rng.randrange(40)}", _BOTS[bot], _crawl(rng, day)
        else:
            requests = _scan(rng) if kind < 0.202 else _visit(rng, vhost, day)
        start = rng.choices(range(24), _HOURS)[0] * 3600 + rng.randrange(3600)
        for second, text in ((start + delay, text) for delay, text in requests if start + delay < DAY):
            clock = f"{second // 3600:02}:{second // 60 % 60:02}:{second % 60:02}"
            stamp = f"{day.day:02}/{_MONTHS[day.month - 1]}/{day.year}:{clock} +0000"
            rows.append((second, rng.randrange(servers), f'{vhost}:443 {client} - - [{stamp}] {text} "{agent}"\n'))
    return sorted(rows[:lines], key=lambda row: row[0] + len(row[2]) % 3)


@cache
def _log_path(folder: Path, server: int, opened: date) -> Path:
    return folder / f"web{server + 1}" / f"access.log-{opened:%Y%m%d}"


def _long_tail(rng: random.Random, size: int) -> int:
    return int((size + 1) ** rng.random()) - 1


def _pick(rng: random.Random, weights: dict[str, int]) -> str:
    return rng.choices(list(weights), list(weights.values()))[0]


def _person(rng: random.Random) -> tuple[str, str]:
    versions = {
        "major": 140 - _long_tail(rng, 30),
        "minor": _long_tail(rng, 6),
        "build": 100 + _long_tail(rng, 200),
    }
    agent = _pick(rng, _BROWSERS).format(**versions)
    if rng.random() < 0.15:
        return f"2a0{rng.randrange(4)}:{rng.randrange(1, 65536):x}::{rng.randrange(1, 65536):x}", agent
    return ".".join(map(str, [rng.choice([24, 46, 62, 81, 95, 122, 177, 213]), *rng.randbytes(3)])), agent


def _story(rng: random.Random, day: date) -> tuple[str, int]:
    """Mostly a recent one, with a long archive behind it."""
    n = 40 * (day.toordinal() - 700_000) - _long_tail(rng, 100_000)
    return f"/{_DESKS[n % 7]}/{n}/{_SUBJECTS[n // 7 % 9]}-{_ANGLES[n // 3 % 7]}", n


def _visit(rng: random.Random, vhost: str, day: date) -> Requests:
    words = {"word": rng.choice(_SUBJECTS), "token": rng.getrandbits(24), "n": 1 + _long_tail(rng, 3000)}
    referrer, second = _pick(rng, _REFERRERS).format(**words), 0
    for step in range(1 + _long_tail(rng, 8)):
        path, story = (rng.choice(_FRONT_PAGES), 0) if rng.random() < 0.25 else _story(rng, day)
        status = rng.choices([200, 304, 301, 404, 500], [900, 40, 25, 30, 5])[0]
        if status == 404:
            path = f"/archive/{rng.choice(_SUBJECTS)}-{2000 + _long_tail(rng, 20)}.html"
        if step == 0 and rng.random() < 0.1:
            path += f"?utm_source=newsletter&utm_campaign={rng.choice(_DESKS)}-weekly&id={rng.getrandbits(32)}"
        elif status == 200 and rng.random() < 0.02:
            path = f"/search?q={_SUBJECTS[_long_tail(rng, 9)]}"
        size = {304: "-", 200: 20_000 + story % 50_000}.get(status, 350)
        yield second, f'"GET {path} HTTP/2.0" {status} {size} "{referrer}"'
        referrer = f"https://{vhost}{path}"
        pictures = [f"/media/{story}-{n}.jpg" for n in range(rng.randrange(3))]
        pictures += [f"/documents/{rng.choice(_SUBJECTS)}-report.pdf"] * (rng.random() < 0.02)
        for file in pictures + rng.sample(_ASSETS, rng.randrange(2 if step else 6)):
            sent = "304 -" if rng.random() < 0.2 else f"200 {len(file) * 3001}"
            yield second + rng.randrange(3), f'"GET {file} HTTP/2.0" {sent} "{referrer}"'
        second += 2400 if rng.random() < 0.03 else 3 + int(rng.expovariate(1 / 60))


def _crawl(rng: random.Random, day: date) -> Requests:
    for step in range(1 + _long_tail(rng, 20)):
        path = "/robots.txt" if rng.random() < 0.05 else _story(rng, day)[0]
        status = rng.choices([200, 404, 429], [94, 3, 3])[0]
        yield step * 7, f'"GET {path} HTTP/1.1" {status} {rng.randrange(300, 60_000)} "-"'


def _scan(rng: random.Random) -> Requests:
    yield 0, '"GET / HTTP/1.1" 200 20000 "-"'
    yield 1, rng.choice(['"-" 408 -', r'"\x16\x03\x01" 400 226', r'"GET /\"x\" HTTP/1.1" 404 350']) + ' "-"'
    if rng.random() < 0.5:
        yield 2, '"GET /.env HTTP/1.1" 404 350 "-"'
    for step in range(rng.choice([3, 70])):
        yield 3 + step, f'"GET /old/{rng.choice(_SUBJECTS)}.php HTTP/1.1" 404 350 "-"'
