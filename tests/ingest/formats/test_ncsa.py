import random
from dataclasses import replace
from datetime import UTC, date, datetime

import pytest

from ingest import formats
from portal.sample import traffic
from tests.logs import parsed, parsed_by

WHO, WHEN = "192.0.2.1 - -", "[12/Mar/2024:10:00:00 +0000]"
GET = f'{WHO} {WHEN} "GET / HTTP/1.1" 200 10'


def parse(text):
    return parsed(text)[0]


@pytest.mark.parametrize(
    ("text", "name"),
    [
        (GET, "common"),
        (f'{GET} "-" "curl/8"', "combined"),
        (f'a.example:443 {GET} "-" "curl/8"', "vhost_combined"),
        (f'192.0.2.1 - Jo Doe {WHEN} "GET / HTTP/1.1" 200 10 "-" "-"', "combined"),
    ],
)
def test_formats_are_recognised_unaided(text, name):
    assert formats.detect(text.encode()).format.name == name


@pytest.mark.parametrize(
    ("text", "facts"),
    [
        (
            GET,
            {"address": "192.0.2.1", "method": "GET", "target": "/", "protocol": "HTTP/1.1", "agent": None},
        ),
        (f"Shop.Example.com.:443 {GET}", {"vhost": "shop.example.com", "address": "192.0.2.1"}),
        (f'shop.example 2001:db8::1 - - {WHEN} "GET /" 200 1', {"vhost": "shop.example", "protocol": None}),
        (f'192.0.2.1 - b.example - x {WHEN} "GET /" 200 1', {"vhost": None, "user": "b.example - x"}),
        (f'192.0.2.1 - "" {WHEN} "GET / HTTP/1.1" 401 20', {"user": None, "status": 401}),
        (rf'{GET} "-" "Reader (Slate 8\" Wifi)"', {"agent": 'Reader (Slate 8" Wifi)'}),
        (rf'{GET} "-" "Reader \x22x\x22 \\"', {"agent": 'Reader "x" \\'}),
        (f'{GET} "-" "Slate 8" Wifi" 7 "web@file"', {"agent": 'Slate 8" Wifi'}),
        (f'{GET} "-" "cut off', {"agent": "cut off", "bytes": 10}),
        (rf'{WHO} {WHEN} "GET /\" 200 5 \"x HTTP/1.1" 404 7 "-" "-"', {"status": 404, "bytes": 7}),
        (f'{WHO} {WHEN} "-" 408 - "-" "-"', {"method": None, "target": None, "status": 408, "bytes": 0}),
        (rf'{WHO} {WHEN} "\x16\x03\x01 \x00" 400 226', {"method": None, "status": 400}),
        (
            f'{WHO} {WHEN} "GET /a b HTTP/1.1" - 5000000000',
            {"target": "/a b", "status": None, "bytes": 5 * 10**9},
        ),
        (rf'{WHO} {WHEN} "GET /gr\xC3\xBCn\xff HTTP/1.1" 200 1', {"target": "/grün%FF"}),
        (GET.encode().replace(b"/ ", b"/caf\xe9 "), {"target": "/caf%E9"}),
        (f'{GET} "-" "-" "198.51.100.4, 10.0.0.2"', {"forwarded_for": "198.51.100.4, 10.0.0.2"}),
        (f'{GET} "-" "-" "0.003"', {"forwarded_for": None}),
        (f'{GET} "-" "-" 5123', {"response_ms": 5.123}),
        (f'{GET} "-" "-" 411 5123', {"response_ms": None}),
        (f"{GET} 0.25", {"response_ms": 250}),
        (
            f'{GET} "-" "-" "198.51.100.4" rt=0.5 urt="0.1, 0.2" cs=HIT TLSv1.3',
            {"forwarded_for": "198.51.100.4", "response_ms": 500, "upstream_ms": 300, "cache": "HIT", "tls": "TLSv1.3"},
        ),
        (f'192.0.2.1 a.example:81 Jo Doe {WHEN} "GET /" 200 1', {"vhost": "a.example", "user": "Jo Doe"}),
        (f'192.0.2.1 identd jo {WHEN} "GET /" 200 1', {"vhost": None, "address": "192.0.2.1", "user": "jo"}),
        (f'192.0.2.1 - jo, [x] {WHEN} "GET /" 200 1', {"address": "192.0.2.1", "user": "jo, [x]"}),
        (f"198.51.100.1 {GET}", {"vhost": None, "address": "192.0.2.1", "forwarded_for": "198.51.100.1"}),
        (f"192.0.2.1 (::7, ::8) {GET[10:]}", {"address": "192.0.2.1", "forwarded_for": "::7, ::8"}),
        (GET.replace("- -", "-  "), {"address": "192.0.2.1", "user": None}),
        ("a.example " + GET.replace("- -", "-  "), {"vhost": "a.example", "address": "192.0.2.1"}),
        (f'{GET} "-" "-" "x 9.0 TLSv1.0 HIT y, ::7"', {"response_ms": None, "tls": None, "forwarded_for": "::7"}),
        (f"10.0.0.1 {GET}", {"vhost": None, "address": "10.0.0.1", "forwarded_for": "192.0.2.1"}),
        (f"a.example 198.51.100.1, {GET}", {"vhost": "a.example", "forwarded_for": "198.51.100.1, 192.0.2.1"}),
        (f'"198.51.100.1, ::1" {GET}', {"address": "192.0.2.1", "forwarded_for": "198.51.100.1, ::1"}),
        (GET.replace(WHEN, "[2024-03-12T10:00:00.5+01:00]"), {"time": datetime(2024, 3, 12, 9, 0, 0, 500000, UTC)}),
        (
            GET.replace("+0000", "-0330"),
            {"time": datetime(2024, 3, 12, 13, 30, tzinfo=UTC), "utc_offset": -210},
        ),
    ],
)
def test_fields(text, facts):
    hit = parse(text)
    assert hit["reason"] is None
    assert {name: hit[name] for name in facts} == facts


@pytest.mark.parametrize("year", ["0001", "9999"])
def test_a_year_that_no_log_has_is_rejected(year):
    assert "time" in parse(GET.replace("2024", year))["reason"]


def test_cutting_at_quotes_agrees_with_the_pattern_on_damaged_lines():
    rng, lines = random.Random(1), []
    for _, _, text in traffic.make_day_of_lines(date(2026, 3, 1), 20_000, ["a.example"], 1, seed=1):
        text = text.rstrip()
        for _ in range(rng.randrange(3)):
            at, noise = (
                rng.randrange(len(text) + 1),
                rng.choice(['"', '\\"', "\\", " ", '" "', "[", "] ", "é", ""]),
            )
            text = text[:at] + noise + text[at + rng.choice([0, 0, 1, 9, 500]) :]
        lines.append(text)
    both = formats.FORMATS["combined"]
    quick, thorough = (parsed_by(formats.Layout(f), lines) for f in (both, replace(both, cuts=both.cuts[1:])))
    fits = quick["reason"].is_null()
    assert 10_000 < fits.sum() < 20_000
    assert fits.equals(thorough["reason"].is_null())
    assert quick.filter(fits).rows() == thorough.filter(fits).rows()


def test_a_forwarded_for_header_at_the_start_of_a_line_picks_no_vhost():
    hits = parsed(
        f"{GET}\n" * 5 + f"victim.example {GET}\nvictim.example:80 ::7, {GET}\na.example:443 {GET}\n" + f"{GET}\n" * 9
    )
    assert [hit["vhost"] for hit in hits[5:8]] == [None, None, "a.example"]
    assert {hit["reason"] for hit in hits} == {None}
