"""Timing beacons, against exact figures."""

import math
import random
from collections import defaultdict
from datetime import timedelta
from types import SimpleNamespace

import pytest
from django.db import connection

from ingest.counting import beacons_and_events, list_limits
from ingest.enrich import scales
from ingest.summaries import planner
from tests.logs import DAY, FIREFOX, START, line

PHONE = (
    "Mozilla/5.0 (Linux; Android 10; K) AppleWebKit/537.36 (KHTML, like Gecko) Chrome/122.0.0.0 Mobile Safari/537.36"
)
JIFFY = (
    '192.0.2.7 [13/Jun/2008:14:39:24 -0700] "?uid=55504334331213393190001&st=1213393190001&pn=RESULTS_1'
    '&ets=scriptDone:46,bannerDone:15,load:1625"\n'
    '192.0.2.7 [13/Jun/2008:14:39:25 -0700] "?uid=55504334331213393190001&st=1213393190001&pn=RESULTS_1'
    '&ets=adsDone:2046"\n'
)
TWO_DAYS = {"first": DAY, "last": (START + timedelta(1)).date()}
KEYS = {
    "timings": lambda m: [],
    "timings_daily": lambda m: [f"{m.time:%F}"],
    "timings_hourly": lambda m: [f"{m.time:%F}", f"{m.time:%H}"],
    "timings_by_minute": lambda m: [f"{m.time:%F}", f"{m.time:%R}"],
    "timings_by_page": lambda m: [m.page],
    "timings_by_browser": lambda m: ["Firefox" if m.agent == FIREFOX else "Chrome"],
    "timings_by_device": lambda m: ["desktop" if m.agent == FIREFOX else "phone"],
    "timings_by_country": lambda m: ["US" if m.client == "8.8.8.8" else "(unknown)"],
    "timings_by_server": lambda m: [m.server],
}


def beacon(ets, at=0, page="/", **fields):
    return line(f"/rx?uid=1&st=1&pn={page}&ets={ets}", at, **fields)


@pytest.fixture
def measures(logs):
    """Skewed, with a second hump, and slower on the second day: no mean of percentiles would come near."""
    rng, found, files = random.Random(7), [], defaultdict(list)
    for _ in range(4000):
        time, slow = START + timedelta(days=(day := rng.random() < 0.2), seconds=rng.randrange(4000)), 1 + 9 * day
        page, server, agent, client = map(
            rng.choice,
            (["/", "/a b", "cart"], ["web1", "web2"], [FIREFOX, PHONE], ["8.8.8.8", "192.0.2.1", "10.0.0.1"]),
        )
        values = {
            "LCP": rng.choice([round(slow * rng.lognormvariate(7, 1)), 2500, 2501, 4000, 4001]),
            "CLS": rng.choice([0, 0, 100, 101, rng.randrange(400)]),
            "own.mark": round(min(3e6, rng.paretovariate(0.8)), 3),
        }
        values = dict(rng.sample(list(values.items()), rng.randint(1, 3)))
        ets = ",".join(f"{name}:{ms}" for name, ms in values.items())
        files[server].append(beacon(ets, time, page.replace(" ", "%20"), agent=agent, client=client))
        facts = {"time": time, "page": page, "server": server, "agent": agent, "client": client}
        found += [SimpleNamespace(name=name, ms=ms, **facts) for name, ms in values.items()]
    for server, lines in files.items():
        logs.write(f"{server}/access.log", *lines)
    return found


def check(rows, measures, keys_of=KEYS["timings"]):
    groups = defaultdict(list)
    for each in sorted(measures, key=lambda each: each.ms):
        groups[" | ".join([*keys_of(each), each.name])].append(each.ms)
    assert {row["key"]: row["count"] for row in rows} == {key: len(own) for key, own in groups.items()}
    for row in rows:
        own = groups[row["key"]]
        assert row["mean"] == pytest.approx(sum(own) / len(own), abs=0.001)
        for n in (50, 75, 95, 99):
            assert row[f"p{n}"] == pytest.approx(own[math.ceil(len(own) * n / 100) - 1], rel=0.01, abs=0)


@pytest.mark.parametrize("in_parts", [False, True])
def test_every_section_is_within_one_percent(logs, measures, monkeypatch, in_parts):
    if in_parts:
        monkeypatch.setattr(planner, "BATCH_ROWS", 1500)
        monkeypatch.setattr(beacons_and_events, "BEACONS_AT_ONCE", 700)
    logs.load(f"{logs.folder}/{{server}}/access.log")
    answer = logs.report(sections=[*KEYS, "web_vitals", "timing_distribution"], **TWO_DAYS)
    for name, keys_of in KEYS.items():
        check(answer["sections"][name], measures, keys_of)
    assert [row["key"] for row in answer["sections"]["web_vitals"]] == ["LCP", "CLS"]
    for row, (good, fair) in zip(answer["sections"]["web_vitals"], [(2500, 4000), (100, 250)], strict=True):
        ratings = [(each.ms > good) + (each.ms > fair) for each in measures if each.name == row["key"]]
        shares = [100 * ratings.count(n) / len(ratings) for n in range(3)]
        assert [row["good"], row["fair"], row["poor"]] == pytest.approx(shares, abs=0.006)
    ranges = defaultdict(int)
    for each in measures:
        ranges[f"{each.name} | {next(key for key, top in scales.TIMINGS.steps.items() if each.ms <= top)}"] += 1
    assert {row["key"]: row["count"] for row in answer["sections"]["timing_distribution"]} == ranges
    assert [answer["totals"][name] for name in ("requests", "pages", "visits")] == [4000, 0, 0]


def test_filters_and_sql(logs, measures):
    logs.load(f"{logs.folder}/{{server}}/access.log")
    rows = logs.rows("timings", filters=["device=phone", "page=/a b", "measure!=cls"])
    check(rows, [m for m in measures if (m.agent, m.page) == (PHONE, "/a b") and m.name != "CLS"])
    assert logs.requests(filters=["measure=CLS"]) == sum(each.name == "CLS" for each in measures)
    with connection.cursor() as cursor:
        cursor.execute(
            """SELECT concat_ws(' | ', day, value, measure) AS key, count, mean, p50, p75, p95, p99
               FROM reporting.timings WHERE dimension = 'timings_by_page'"""
        )
        rows = [dict(zip((each.name for each in cursor.description), row, strict=True)) for row in cursor.fetchall()]
        check(rows, measures, lambda m: [f"{m.time:%F}", m.page])
        cursor.execute("SELECT sum(requests) FROM reporting.daily_rows WHERE dimension IN ('status', 'timings')")
        assert cursor.fetchone() == (4000,)


def test_jiffys_own_log(logs):
    longer = (
        f'192.0.2.8 [13/Jun/2008:14:40:00 -0700] "?uid=7&pn=A&ets=load%3A5%2Cx:1" 200 "-" "{FIREFOX}" "b.example"\n'
    )
    log = logs.write("jiffy.log", JIFFY, longer, "junk\n")
    assert logs.counts(log, vhost="a.example") == (3, 0, 1)
    assert logs.counts(logs.write("again.gz", JIFFY), vhost="a.example") == (0, 2, 0)
    assert logs.section("timings", "a.example", measure="p99") == {
        "scriptDone": 46,
        "bannerDone": 15,
        "load": 1625,
        "adsDone": 2046,
    }
    assert logs.section("timings_by_browser", "b.example", measure="p50") == {"Firefox | load": 5, "Firefox | x": 1}
    assert logs.totals()["pages"] == 0


def test_a_bad_measure_is_rejected_alone(logs):
    bad = ["load:abc", "load:-1", "load:NaN", "load:1e9", "load:3600001", ":5", "load", "<b>:1", "x" * 65 + ":1"]
    flood = ",".join(f"m{n}:1" for n in range(60))
    result = logs.write("a.log", beacon(",".join(["a:1", *bad, "", "b:2.5"]), page="x" * 999), beacon(flood, page=""))
    assert logs.counts(result) == (2, 0, 0)
    answer = logs.report(sections=["timings", "timings_by_page"])
    assert {row["key"] for row in answer["sections"]["timings"]} == {"a", "b", *(f"m{n}" for n in range(50))}
    assert {row["parts"]["timed_page"] for row in answer["sections"]["timings_by_page"]} == {"x" * 200, "(none)"}
    assert answer["rejected_measures"] == len(bad) + 1
    assert "10 measures" in answer["notes"][-1]


def test_only_that_query_is_a_beacon(logs):
    logs.load(
        logs.write(
            "a.log",
            line("/a?tickets=2&uid=1"),
            line("/b?ets=1"),
            line("/c?ets=x:1&uid=2"),
            line("/d?uid=5&ets=1699999999"),
        )
    )
    assert logs.section("pages") == {"/a": 1, "/b": 1, "/d": 1}
    assert logs.section("timings_by_page", measure="count") == {"(none) | x": 1}


def test_a_visits_filter_keeps_its_beacons(logs):
    searcher = {"client": "192.0.2.9"}
    lines = [line("/", referrer="https://www.google.com/", **searcher), beacon("a:1", 5, **searcher)]
    logs.load(logs.write("a.log", *lines, line("/"), beacon("a:2", 5), beacon("a:3", client="192.0.2.3")))
    assert logs.section("timings", measure="mean", filters=["source=Google"]) == {"a": 1}
    assert logs.section("timings", measure="mean", filters=["source!=Google"]) == {"a": 2.5}


@pytest.mark.parametrize("batch", [20, 10_000])
def test_a_flood_of_names_and_pages_leaves_the_usual_ones_whole(logs, monkeypatch, batch):
    monkeypatch.setattr(planner, "BATCH_ROWS", batch)
    monkeypatch.setattr(list_limits, "MOST_MEASURES", 5)
    monkeypatch.setattr(list_limits, "MAX_KEYS", 12)
    usual = [beacon(f"load:{n % 10}", n, client=f"192.0.2.{n}") for n in range(30)]
    logs.load(logs.write("a.log", *usual, *(beacon(f"m{n}:7", n, f"/{n}", client=f"192.0.2.{n}") for n in range(30))))
    counts, pages = (logs.section(name, measure="count") for name in ("timings", "timings_by_page"))
    assert (counts["load"], counts["(other)"], len(counts)) == (30, 26, 6)
    assert (pages["/ | load"], sum(pages.values())) == (30, 60)
    assert len(pages) < 10
    assert "(other)" in logs.report(sections=["timings_by_page"])["notes"][-1]


def test_no_flood_displaces_the_scripts_own_measures(logs, monkeypatch):
    monkeypatch.setattr(list_limits, "MOST_MEASURES", 3)
    logs.load(logs.write("a.log", beacon("LCP:900"), beacon("a:1,b:1,c:1,d:1") * 5))
    assert logs.section("web_vitals", measure="p75") == {"LCP": 900}


def test_the_page_compares_with_the_period_before(cast, logs, client):
    sent = [
        beacon(f"LCP:{ms},CLS:120", START - timedelta(back), vhost="a.example") for back, ms in enumerate([3000, 2000])
    ]
    logs.load(logs.write("beacons.log", *sent))
    logs.load(logs.write("bad.log", beacon("LCP:x", vhost="a.example")))
    client.force_login(cast.teammate)
    for more in (
        {},
        {"step": "minute", "measure": "CLS", "split": "country"},
        {"from": "2020-01-01", "compare": "off"},
    ):
        text = client.get("/timings", {"from": DAY, "to": DAY} | more).text
        assert "0.120" in text
        assert "1 measure in the timing beacons was bad" in text
        assert text.count("↑ 50%") == (0 if "compare" in more else 2 if more else 3)
