"""Make up traffic in the format vhost_combined, for the sample, the tests and the benchmarks.

People come in visits that are spread over the servers. Sites, pages and clients have long tails, lines are
a little out of order, and a few scanners pose as browsers. The same seed gives the same bytes.
To keep that so, never change the number or the order of the draws from a generator.
"""

import random
from collections.abc import Iterator, Sequence
from datetime import date, timedelta
from functools import cache
from pathlib import Path

DAY = 86_400
ROTATION = 6 * 3600 + 25 * 60  # as Debian's logrotate, so that each file spans two days
_MONTHS = ["Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec"]
# How busy each hour of the day is.
_HOURS = [3, 2, 1, 1, 1, 2, 4, 7, 9, 9, 8, 8, 9, 8, 8, 8, 8, 8, 9, 10, 10, 8, 6, 4]
_DESKS = ["news", "sport", "business", "opinion", "culture", "food", "travel"]
_SUBJECTS = ["harbour", "railway", "museum", "river", "school", "market", "library", "bridge", "festival"]
_ANGLES = ["reopens", "plan-approved", "in-pictures", "explained", "at-100", "budget-row", "guide"]
_FRONT_PAGES = ["/", "/", "/", "/news/", "/sport/", "/subscribe", "/weather", "/about"]
_ASSETS = [f"/static/js/chunk-{n}.js" for n in range(24)] + ["/static/site.css", "/logo.svg", "/favicon.ico"]
# The numbers here and in _BROWSERS are weights.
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
TrafficLine = tuple[int, int, str]  # the second of the day, the server's number from 0, and the text
Requests = Iterator[tuple[int, str]]  # seconds since the first, and the line from request to referrer


def write_logs(
    folder: Path, first: date, days: int, lines: int, vhosts: Sequence[str], servers: int = 2, seed: int = 1
) -> None:
    """Write `lines` a day to FOLDER/webN/access.log-YYYYMMDD."""
    for number in range(days):
        day = first + timedelta(days=number)
        day_before = day - timedelta(days=1)
        files: dict[Path, list[str]] = {}
        for second, server, line in make_day_of_lines(day, lines, vhosts, servers, seed):
            opened = day_before if second < ROTATION else day
            files.setdefault(_name_log(folder, server, opened), []).append(line)
        for path, text in files.items():
            path.parent.mkdir(parents=True, exist_ok=True)
            with path.open("a") as file:
                file.writelines(text)


def make_day_of_lines(day: date, lines: int, vhosts: Sequence[str], servers: int, seed: int) -> list[TrafficLine]:
    """Return one day's lines, in the order in which the servers would have written them."""
    rng = random.Random(f"{seed} {day}")
    regular_readers = max(10, lines // 40)
    rows: list[TrafficLine] = []
    while len(rows) < lines:
        vhost = vhosts[_draw_long_tail(rng, len(vhosts))]
        client, agent, requests = _make_session(rng, vhost, day, regular_readers, seed)
        hour = rng.choices(range(24), _HOURS)[0]
        start = hour * 3600 + rng.randrange(3600)
        for delay, text in requests:
            second = start + delay
            if second >= DAY:
                continue
            clock = f"{second // 3600:02}:{second // 60 % 60:02}:{second % 60:02}"
            stamp = f"{day.day:02}/{_MONTHS[day.month - 1]}/{day.year}:{clock} +0000"
            server = rng.randrange(servers)
            rows.append((second, server, f'{vhost}:443 {client} - - [{stamp}] {text} "{agent}"\n'))
    return sorted(rows[:lines], key=_choose_writing_time)


def _choose_writing_time(row: TrafficLine) -> int:
    """Return when a line is written, which is up to two seconds after the time that it shows."""
    second, _, text = row
    return second + len(text) % 3


@cache
def _name_log(folder: Path, server: int, opened: date) -> Path:
    return folder / f"web{server + 1}" / f"access.log-{opened:%Y%m%d}"


def _draw_long_tail(rng: random.Random, size: int) -> int:
    """Draw a number from 0 to `size` - 1, where small ones are far more likely."""
    return int((size + 1) ** rng.random()) - 1


def _draw_weighted(rng: random.Random, weights: dict[str, int]) -> str:
    return rng.choices(list(weights), list(weights.values()))[0]


def _make_session(
    rng: random.Random, vhost: str, day: date, regular_readers: int, seed: int
) -> tuple[str, str, Requests]:
    """Return the address, the user agent and the requests of one crawl, scan or visit.

    Of the sessions, 20% are crawls, 0.2% are scans, about 30% are by regular readers, and half are by strangers.
    """
    kind = rng.random()
    person = rng.randrange(regular_readers) if kind < 0.5 else rng.getrandbits(40)
    if kind < 0.2:
        bot = _draw_long_tail(rng, len(_BOTS))
        client = f"66.249.{64 + bot}.{rng.randrange(40)}"
        return client, _BOTS[bot], _make_crawl(rng, day)
    # A generator of their own gives a person the same address and browser at each visit.
    client, agent = _make_person(random.Random(person + seed))
    if kind < 0.202:
        return client, agent, _make_scan(rng)
    return client, agent, _make_visit(rng, vhost, day)


def _make_person(rng: random.Random) -> tuple[str, str]:
    """Return an address and a browser's user agent."""
    versions = {
        "major": 140 - _draw_long_tail(rng, 30),
        "minor": _draw_long_tail(rng, 6),
        "build": 100 + _draw_long_tail(rng, 200),
    }
    agent = _draw_weighted(rng, _BROWSERS).format(**versions)
    if rng.random() < 0.15:
        return f"2a0{rng.randrange(4)}:{rng.randrange(1, 65536):x}::{rng.randrange(1, 65536):x}", agent
    octets = [rng.choice([24, 46, 62, 81, 95, 122, 177, 213]), *rng.randbytes(3)]
    return ".".join(map(str, octets)), agent


def _draw_story(rng: random.Random, day: date) -> tuple[str, int]:
    """Return a story's path and number. Forty appear each day, and recent ones are read most."""
    newest = 40 * (day.toordinal() - 700_000)
    number = newest - _draw_long_tail(rng, 100_000)
    desk = _DESKS[number % 7]
    subject = _SUBJECTS[number // 7 % 9]
    angle = _ANGLES[number // 3 % 7]
    return f"/{desk}/{number}/{subject}-{angle}", number


def _make_visit(rng: random.Random, vhost: str, day: date) -> Requests:
    """Yield the requests of a person who reads up to eight pages, with their pictures and scripts."""
    words = {"word": rng.choice(_SUBJECTS), "token": rng.getrandbits(24), "n": 1 + _draw_long_tail(rng, 3000)}
    referrer = _draw_weighted(rng, _REFERRERS).format(**words)
    second = 0
    for step in range(1 + _draw_long_tail(rng, 8)):
        is_first_page = step == 0
        path, story, status = _draw_page(rng, day, is_first_page)
        yield second, f'"GET {path} HTTP/2.0" {status} {_choose_page_size(status, story)} "{referrer}"'

        referrer = f"https://{vhost}{path}"
        for file in _draw_page_files(rng, story, is_first_page):
            status_and_size = "304 -" if rng.random() < 0.2 else f"200 {len(file) * 3001}"
            yield second + rng.randrange(3), f'"GET {file} HTTP/2.0" {status_and_size} "{referrer}"'

        if rng.random() < 0.03:
            second += 2400  # a break that is long enough to begin a new visit
        else:
            second += 3 + int(rng.expovariate(1 / 60))


def _draw_page(rng: random.Random, day: date, is_first_page: bool) -> tuple[str, int, int]:
    """Return a page's path, the number of its story or 0, and its status."""
    if rng.random() < 0.25:
        path = rng.choice(_FRONT_PAGES)
        story = 0
    else:
        path, story = _draw_story(rng, day)
    status = rng.choices([200, 304, 301, 404, 500], weights=[900, 40, 25, 30, 5])[0]
    if status == 404:
        path = f"/archive/{rng.choice(_SUBJECTS)}-{2000 + _draw_long_tail(rng, 20)}.html"
    if is_first_page and rng.random() < 0.1:
        path += f"?utm_source=newsletter&utm_campaign={rng.choice(_DESKS)}-weekly&id={rng.getrandbits(32)}"
    elif status == 200 and rng.random() < 0.02:
        path = f"/search?q={_SUBJECTS[_draw_long_tail(rng, 9)]}"
    return path, story, status


def _choose_page_size(status: int, story: int) -> str:
    if status == 200:
        return str(20_000 + story % 50_000)
    if status == 304:
        return "-"
    return "350"


def _draw_page_files(rng: random.Random, story: int, is_first_page: bool) -> list[str]:
    """Return the files that go with a page. After the first page, the browser has most assets in its cache."""
    files = [f"/media/{story}-{number}.jpg" for number in range(rng.randrange(3))]
    document = f"/documents/{rng.choice(_SUBJECTS)}-report.pdf"
    if rng.random() < 0.02:
        files.append(document)
    asset_count = rng.randrange(6 if is_first_page else 2)
    return files + rng.sample(_ASSETS, asset_count)


def _make_crawl(rng: random.Random, day: date) -> Requests:
    """Yield the requests of a bot that says what it is."""
    for step in range(1 + _draw_long_tail(rng, 20)):
        if rng.random() < 0.05:
            path = "/robots.txt"
        else:
            path, _ = _draw_story(rng, day)
        status = rng.choices([200, 404, 429], weights=[94, 3, 3])[0]
        yield step * 7, f'"GET {path} HTTP/1.1" {status} {rng.randrange(300, 60_000)} "-"'


def _make_scan(rng: random.Random) -> Requests:
    """Yield the requests of a scanner that poses as a browser, one of them malformed."""
    yield 0, '"GET / HTTP/1.1" 200 20000 "-"'
    malformed = rng.choice(['"-" 408 -', r'"\x16\x03\x01" 400 226', r'"GET /\"x\" HTTP/1.1" 404 350'])
    yield 1, f'{malformed} "-"'
    if rng.random() < 0.5:
        yield 2, '"GET /.env HTTP/1.1" 404 350 "-"'
    for step in range(rng.choice([3, 70])):
        yield 3 + step, f'"GET /old/{rng.choice(_SUBJECTS)}.php HTTP/1.1" 404 350 "-"'
