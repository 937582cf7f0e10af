"""What the figures mean, as docs/definitions.md has it."""

from datetime import UTC, datetime, timedelta, timezone

import polars as pl
import pytest

from customers.models import Alias, Vhost
from ingest.counting import list_limits
from ingest.enrich import agents, clients
from tests.logs import FIREFOX, line

MIDNIGHT = 14 * 3600


@pytest.fixture
def loaded(logs):
    def load(*lines):
        logs.load(logs.write("a.log", *lines), vhost="a.example")
        return logs

    return load


def test_pages_are_peoples_successful_gets_of_page_like_paths(loaded):
    pages = [
        "/",
        "/a.html",
        "/a.php?x=1.css",
        "/v1.2/",
        "/apiary",
        "http://other.example/proxied",
        "/gr%C3%BCn",
    ]
    others = [
        "/a.CSS",
        "/a.pdf",
        "/api/x",
        "/blog/feed",
        "/wp-json",
        "/.well-known/x",
        "/x.js;jsessionid=1",
        "*",
    ]
    logs = loaded(
        *map(line, pages + others),
        line("/cached", status=304),
        line("/moved", status=301),
        line("/form", method="POST"),
        line("/by-bot", agent="curl/8.5.0"),
    )
    assert set(logs.section("pages")) == {
        "/",
        "/a.html",
        "/a.php",
        "/v1.2/",
        "/apiary",
        "/proxied",
        "/grün",
        "/cached",
    }


def test_a_visit_ends_after_thirty_minutes_or_at_midnight(loaded):
    logs = loaded(*(line("/", at) for at in (0, 1800, 3601, MIDNIGHT - 1, MIDNIGHT)), line("/a.css", 2500))
    assert logs.section("daily", measure="visits") == {"2024-03-12": 3, "2024-03-13": 1}
    assert logs.totals()["visitors"] == 1


def test_visitors_and_hosts_are_distinct_over_days_and_vhosts(loaded):
    logs = loaded(line(), line(at=MIDNIGHT), line(vhost="b.example"), line(agent=FIREFOX + " 2"), line(client="::1"))
    assert [logs.totals()[name] for name in ("visitors", "hosts", "visits")] == [3, 2, 5]


@pytest.mark.parametrize(
    ("giveaway", "client", "is_bot"),
    [
        ([("/robots.txt", 200)], "192.0.2.1", True),
        ([("/.git/config", 404)], "192.0.2.1", True),
        ([("/robots.txt", 200)], "10.0.0.1", False),
        ([("/.github", 200)], "192.0.2.1", False),
        ([("/x", 404)] * 50, "192.0.2.1", True),
        ([("/x", 404)] * 49 + [("/x.png", 404), ("/x", 500)], "192.0.2.1", False),
    ],
)
def test_a_scanner_is_a_bot_for_that_vhost_day(loaded, giveaway, client, is_bot):
    logs = loaded(
        line(client=client),
        *(line(path, 9, client=client, status=status) for path, status in giveaway),
        line(client=client, at=MIDNIGHT),
        line(client=client, vhost="b.example"),
    )
    assert logs.totals()["bot_requests"] == (1 + len(giveaway)) * is_bot
    assert logs.totals()["pages"] == 3 - is_bot


@pytest.mark.parametrize(
    ("agent", "expected"),
    [
        (FIREFOX, (False, "Firefox", "Linux")),
        ("", (False, "(unknown)", "(unknown)")),
        (
            "Mozilla/5.0 (Linux; Android 13; CUBOT X70) AppleWebKit/537.36 (KHTML, like Gecko) "
            "Chrome/120.0.0.0 Mobile Safari/537.36",
            (False, "Chrome", "Android"),
        ),
        (
            "Mozilla/5.0 (Linux; Android 15; CPH2557 Build/AP3A.240617.008) AppleWebKit/537.36 (KHTML, like Gecko) "
            "Chrome/120.0.0.0 Mobile Safari/537.36 Viber/20.1",
            (False, "Chrome", "Android"),
        ),
        *(
            (bot, (True, "(bots)", "(bots)"))
            for bot in (
                "-",
                "Go-http-client/1.1",
                "Feedly/1.0",
                "UptimeRobot/2.0",
                "Mozilla/5.0 (GPTBot/1.2)",
            )
        ),
    ],
)
def test_agents(agent, expected):
    is_bot = agents.is_bot(pl.Series([agent])).item()
    seen = pl.Series(["(bots)" if is_bot else agent])
    assert (is_bot, agents.browser_of(seen).item(), agents.system_of(seen).item()) == expected


@pytest.mark.parametrize(
    ("address", "forwarded_for", "client"),
    [
        ("203.0.113.9", "198.51.100.1", "203.0.113.9"),
        ("10.0.0.1", "192.0.2.66, 198.51.100.1, 172.16.0.1", "198.51.100.1"),
        ("10.0.0.1", "10.0.0.2", "10.0.0.1"),
        ("10.0.0.1", None, "10.0.0.1"),
        (None, "10.0.0.2, 198.51.100.1, 203.0.113.9", "198.51.100.1"),
        (None, "10.0.0.2, 10.0.0.3", "10.0.0.2"),
        ("2001:0DB8:0:0:0:0:0:1", None, "2001:db8::1"),
        ("::ffff:192.0.2.1", None, "192.0.2.1"),
    ],
)
def test_the_client(address, forwarded_for, client):
    schema = {"address": pl.String, "forwarded_for": pl.String}
    assert clients.client_of(pl.DataFrame([(address, forwarded_for)], schema, orient="row")).item() == client


def test_stored_ids_never_change():
    assert clients.stable_ids(pl.Series(["192.0.2.1"]), b"key", b"host").item() == 292760756544724342


def test_a_visits_source_is_its_first_pages_and_own_pages_are_none(loaded):
    Alias.objects.create(vhost=Vhost.objects.create(name="a.example"), name="old.example")
    logs = loaded(
        line("/a", referrer="https://www.Google.co.uk/"),
        line("/b", 5, referrer="https://blog.example/x"),
        line("/a", client="192.0.2.2", referrer="https://www.a.example:443/x"),
        line("/a", client="192.0.2.3", referrer="http://old.example"),
        line("/a", client="192.0.2.4", referrer="https://google.blog.example?q=/"),
    )
    assert logs.section("sources") == {"(direct)": 2, "Google": 1, "google.blog.example": 1}
    assert logs.section("referrer_sites") == {
        "blog.example": 1,
        "google.blog.example": 1,
        "www.google.co.uk": 1,
    }
    assert logs.section("pages", measure="visits") == {"/a": 4, "/b": 0}


def test_a_day_is_the_vhosts_own_even_when_clocks_change(loaded):
    Vhost.objects.create(name="a.example", time_zone="America/New_York")
    start = datetime(2024, 3, 10, 4, 30, tzinfo=UTC).astimezone(timezone(timedelta(hours=9)))
    logs = loaded(*(line(at=start + timedelta(hours=n)) for n in range(25)), line(at=start, vhost="utc.example"))
    assert logs.section("daily", "a.example") == {"2024-03-09": 1, "2024-03-10": 23, "2024-03-11": 1}
    assert "02" not in logs.section("hour_of_day", "a.example")
    assert logs.requests(first="2024-03-10", last="2024-03-10") == 24


def test_past_the_limit_a_lists_tail_becomes_other_and_totals_stay_exact(loaded, monkeypatch):
    monkeypatch.setattr(list_limits, "MAX_KEYS", 2)
    logs = loaded(line("/z"), line("/z"), *(line(f"/{n}", client=f"192.0.2.{n}") for n in range(1, 5)))
    assert logs.section("paths") == {"(other)": 3, "/z": 2, "/1": 1}
    assert logs.totals()["hosts"] == 4


def test_keys_survive_packing(loaded):
    logs = loaded(*(line(path) for path in ("/a%09b%0A", r"/\"q\"", "/%00", "/%5C", "?x", "/%E2%80%AE")))
    assert set(logs.section("paths")) == {"/a%09b%0A", '/"q"', "/%00", "/\\", "", "/%E2%80%AE"}
