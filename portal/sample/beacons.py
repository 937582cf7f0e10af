"""Timing beacons and events, as the readers of made-up traffic would have sent them."""

import random
import re
import zlib
from urllib.parse import quote

_PAGE = re.compile(r'(\S+ (\S+) .*?)"GET (/[a-z]*)[^. ]* HTTP/2.0" 200 \d+ "[^"]*"( ".*\n)')
Lines = list[tuple[int, int, str]]


def added_to(lines: Lines) -> Lines:
    """For the lines of `portal.sample.traffic.day_of_lines`."""
    return [(second, server, each) for second, server, line in lines for each in [line, *_sent_after(line)]]


def measures(rng: random.Random, slowness: float) -> str:
    first = rng.lognormvariate(5.6, 0.7) * slowness
    drawn = first + rng.lognormvariate(6.6, 0.7) * slowness
    values = {
        "TTFB": first,
        "LCP": drawn,
        "load": drawn + rng.lognormvariate(6, 0.9),
        "INP": rng.lognormvariate(4.5, 0.9),
    }
    return ",".join(f"{name}:{ms:.0f}" for name, ms in (values | {"CLS": rng.expovariate(1 / 90)}).items())


def _sent_after(line: str) -> list[str]:
    if not (found := _PAGE.match(line)):
        return []
    (head, client, section, tail), rng, is_phone = found.groups(), random.Random(line), "Mobile" in line
    targets = [f"/daybook-timing?uid={rng.getrandbits(70)}&pn={quote(section, '')}&ets={measures(rng, 1 + is_phone)}"]
    if rng.random() < 0.2:
        action, user = rng.choices(["play", "share", "subscribe"], [12, 4, 1])[0], zlib.crc32(client.encode()) % 900
        platform, device = (rng.choice(["ios", "android"]), "phone") if is_phone else ("web", "desktop")
        values = f"v1={section[1:] or 'front'}&v2={rng.choice(['top', 'end'])}"
        targets.append(f"/e?action={action}&platform={platform}&device={device}&user_id={user}&{values}")
    return [f'{head}"GET {target} HTTP/2.0" 204 0 "-"{tail}' for target in targets]
