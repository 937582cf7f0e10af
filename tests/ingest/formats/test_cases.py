"""Ordinary logs that analysers are known to misread, refuse, double or lose."""

import json
import os
import tracemalloc
from datetime import UTC, date, datetime

import pytest

from customers.models import Vhost
from ingest.models import Log
from tests.logs import START, line, parsed

pytestmark = pytest.mark.lists("paths", "hosts")

AT = "- - [12/Mar/2024:10:00:00 +0000]"
OK = f'{AT} "GET / HTTP/1.1" 200 10'
A, B, C = (line(f"/{n}", n, client=f"192.0.2.{n}", size=size) for n, size in ((1, 100), (2, 200), (3, 400)))
W3C = "#Fields: date time c-ip"
DAY = "2024-03-12 10:00:00"


def utc(*parts):
    return datetime(*parts, tzinfo=UTC)


@pytest.mark.parametrize(
    ("text", "facts"),
    [
        (rf'192.0.2.10 {OK} "-" "Reader/1.0 (Slate 8\" Wifi)"', [{"agent": 'Reader/1.0 (Slate 8" Wifi)', "bytes": 10}]),
        (
            f'192.0.2.10 {OK} "-" "Slate 8" Wifi" 7 "web@file" "http://198.51.100.5:8080" 3ms',
            [{"agent": 'Slate 8" Wifi', "backend": "web@file", "response_ms": 3}],
        ),
        (f'192.0.2.10 {OK} "-" "A/1" 7 "web "http://198.51.100.5" 3ms', [{"agent": "A/1", "response_ms": 3}]),
        (f'192.0.2.11 {AT} "-" 408 - "-" "-"', [{"method": None, "target": None, "status": 408, "bytes": 0}]),
        (f'192.0.2.11 {AT} "OPTIONS /dav/ HTTP/1.1" - 640 "-" "Sync/2"', [{"status": None, "bytes": 640}]),
        (f'192.0.2.11 {AT} "GET / HTTP/1.1" 000 640', [{"status": None, "bytes": 640}]),
        (
            f"192.0.2.12 {OK}\n".replace("- -", "- a.b@example.com") + f"192.0.2.12 {OK}".replace("- -", '- ""'),
            [{"user": "a.b@example.com"}, {"user": None}],
        ),
        (
            f'192.0.2.18 {OK} "-" "-" 0.350 -, 0.100 : 0.200',
            [{"response_ms": 350, "upstream_ms": 300}],
        ),
        (f'"192.0.2.19 {OK} "-" "curl/8.5.0""', [{"address": "192.0.2.19", "agent": "curl/8.5.0"}]),
        ('"' + f'192.0.2.19 {OK} "-" "curl/8.5.0"'.replace('"', '""') + '"', [{"agent": "curl/8.5.0"}]),
        (
            '192.0.2.21 -  -  [03/sept./2024:10:00:00 +0200] "GET / HTTP/1.1" 200 10\n'
            '192.0.2.21 - - [03/Okt/2024:10:00:00 +0200] "GET / HTTP/1.1" 200 10\n'
            '192.0.2.21 - - [03/déc./2024:10:00:00 +0200] "GET / HTTP/1.1" 200 10\n'
            '192.0.2.21 - - [03/Mär/2024:10:00:00 +0200] "GET / HTTP/1.1" 200 10\n',
            [{"time": utc(2024, month, 3, 8), "address": "192.0.2.21", "user": None} for month in (9, 10, 12, 3)],
        ),
        (f"<190>Mar  2 10:00:05 web1 nginx: 192.0.2.25 {OK}", [{"address": "192.0.2.25", "time": START}]),
        (
            r'{"log":"\u001b[0;33mweb.1  \u007c \u001b[0m192.0.2.26 - - [12/Mar/2024:10:00:00 +0000] '
            r'\"GET /?a=1\u0026b=2 HTTP/1.1\" 200 10\n","stream":"stdout","time":"2024-03-12T10:00:00.1Z"}',
            [{"address": "192.0.2.26", "target": "/?a=1&b=2"}],
        ),
        (
            f"2024-03-12T10:00:00Z stdout P 192.0.2.1 {OK[:40]}\n2024-03-12T10:00:00Z stdout F {OK[40:]}\n"
            f"2024-03-12T10:00:00Z stdout F 192.0.2.2 {OK}",
            [{"address": "192.0.2.1", "bytes": 10}, {"address": "192.0.2.2"}],
        ),
        (
            f"{W3C} cs-uri-stem cs(User-Agent) sc-status\n{DAY} 192.0.2.28 /c++ Mozilla/5.0+(a;++http://b) 200",
            [{"agent": "Mozilla/5.0 (a; +http://b)", "target": "/c++"}],
        ),
        (
            "#Fields:  date time c-ip cs-uri-stem cs(User-Agent) sc-status\n#Software: IIS Advanced Logging Module\n"
            f'{DAY}.250 "192.0.2.29" / "Tool 1.0 (x ""y"")" 200',
            [{"address": "192.0.2.29", "agent": 'Tool 1.0 (x "y")', "time": START.replace(microsecond=250_000)}],
        ),
        (
            f"{W3C} cs-uri-stem sc-status cs(User-Agent)\n"
            "2024-03-12\t10:00:00\t192.0.2.30\t/\t200\tTool/1.0%2520(Linux)",
            [{"agent": "Tool/1.0 (Linux)"}],
        ),
        (
            f"{W3C} sc-status sc-bytes\n{DAY} ::1 200 7\n#Date: 2024-03-13 00:00:00\n"
            "#Fields: sc-bytes sc-status time\n9 404 10:00:00\n9 404",
            [
                {"status": 200, "bytes": 7},
                {"status": 404, "bytes": 9, "time": utc(2024, 3, 13, 10)},
                {"reason": "it has fewer than the 3 fields that its header names"},
            ],
        ),
        (
            '2024-03-12T10:00:00.000001Z lb 192.0.2.31:5000 198.51.100.2:443 0.001 0.001 0.001 - - 300 4000 "- - - " '
            '"-" - -',
            [{"target": None, "status": None, "bytes": 4000, "vhost": None}],
        ),
        (
            '0a1b media [12/Mar/2024:10:00:00 +0000] 192.0.2.32 - REQ1 REST.GET.OBJECT a.txt "GET /a.txt HTTP/1.1" 200 '
            '- 50 50 9 8 "-" "Slate 8"" - HID - - - media.example.com TLSv1.3 - - extra',
            [{"agent": 'Slate 8"', "bytes": 50, "response_ms": 9, "vhost": "media.example.com"}],
        ),
        (
            '2024/03/12 10:00:00.100\tinfo\thttp.log.access.log0\thandled request\t{"request": {"remote_ip": '
            '"192.0.2.33", "method": "GET", "uri": "/"}, "size": 10, "status": 200}',
            [{"address": "192.0.2.33", "time": START.replace(microsecond=100_000)}],
        ),
        (
            "Mar 12 10:00:00 lb haproxy[9]: 192.0.2.34:5000 [12/Mar/2024:10:00:00.100] fe fe/<NOSRV> -1/-1/-1/-1/12 "
            '-1 0 - - CR-- 1/1/0/0/0 0/0 "<BADREQ>"',
            [{"target": None, "status": None, "response_ms": 12, "upstream_ms": None}],
        ),
        (
            '{"ClientHost":"192.0.2.35, 198.51.100.6","DownstreamStatus":0,"DownstreamContentSize":0,"Duration":'
            '2000000000,"RequestMethod":"GET","RequestPath":"/ws","StartUTC":"2024-03-12T10:00:00Z"}',
            [{"status": None, "response_ms": 2000}],
        ),
        (
            '{"logger":"http.log.error","ts":1710237600,"request":{"remote_ip":"::1","uri":"/"},"status":502}\n'
            '{"logger":"http.log.access","ts":1710237600,"request":{"remote_ip":"::1","uri":"/"},"status":502}',
            [{"reason": "it is no access entry"}, {"status": 502}],
        ),
        (
            '{"host":"::1","time":"[12/Mar/2024:10:00:00 +0000]","method":"GET","request":"/a","statusCode":"200"}',
            [{"time": START, "address": "::1", "vhost": None, "target": "/a"}],
        ),
        (
            f"2024-03-12T10:00:00Z stdout P ::1 {OK[:40]}\n2024-03-12T10:00:00Z stderr F oh\n"
            f"2024-03-12T10:00:00Z stdout F {OK[40:]}",
            [{"bytes": 10}, {"reason": "it doesn't have the shape of the format common"}],
        ),
        (
            "#Fields: date c-ip sc-status\n2024-03-12 ::1 200\n2024-03-12 ::1 200",
            [{"reason": "the #Fields line before it names no time"}] * 2,
        ),
        (
            r'{"time":"2024-03-12T10:00:00Z","status":200,"url":"/caf\xC3\xA9","user_agent":"8\x22 \\x"}',
            [{"target": "/caf%C3%A9", "agent": '8" \\x'}],
        ),
    ],
)
def test_facts(text, facts):
    expected = [{"reason": None, **each} for each in facts]
    assert [{name: hit[name] for name in each} for hit, each in zip(parsed(text), expected, strict=True)] == expected


@pytest.mark.lists("all")
@pytest.mark.parametrize(
    ("text", "section", "rows"),
    [
        (f"2001:db8::7, 198.51.100.4, 203.0.113.9 {OK}", "hosts", {"2001:db8::7": 1}),
        (f'203.0.113.20 {OK} "-" "curl/8.5.0" "-"', "hosts", {"203.0.113.20": 1}),
        (f"192.0.2.13.dsl.example.net {OK}", "hosts", {"192.0.2.13.dsl.example.net": 1}),
        (f"{W3C} cs-method cs-uri-stem sc-status\n{DAY} 2001:db8::5%12 GET / 200", "hosts", {"2001:db8::5": 1}),
        (
            '{"ClientHost":"192.0.2.35, 198.51.100.6","DownstreamStatus":0,"StartUTC":"2024-03-12T10:00:00Z"}',
            "hosts",
            {"192.0.2.35": 1},
        ),
        (
            '{"ts":1710237600.5,"request":{"remote_addr":"[2001:db8::3]:5000","method":"GET","uri":"/"},"status":200}\n'
            '{"ts":1710237601.5,"request":{"remote_ip":"2001:db8::3","method":"GET","uri":"/"},"status":200}',
            "hosts",
            {"2001:db8::3": 2},
        ),
        (line("/docs%09/x", status=404), "failures", {"/docs%09/x": 1}),
        (line("/gr%C3%BCn") + line("/grün"), "paths", {"/grün": 2}),
        (line("/find?q=" + "a" * 6000), "paths", {"/find": 1}),
        (f'192.0.2.11 {AT} "-" 408 - "-" "Firefox/1"', "pages", {}),
        (
            f"{W3C} cs-uri-stem cs(User-Agent) sc-status\n"
            f"{DAY} 192.0.2.28 /c++ Mozilla/5.0+(Windows+NT+10.0;+rv:123.0)+Gecko/20100101+Firefox/123.0 200",
            "systems",
            {"Windows": 1},
        ),
        (f"\ufeff{W3C} sc-status\r\n{DAY} 192.0.2.38 200\r\n", "status", {"200": 1}),
        (
            f"{W3C} cs-uri-stem sc-status\n{DAY} ::1 /caf\xe9 200\n{DAY} ::1 /b 200".encode("latin-1"),
            "paths",
            {"/b": 1, "/caf%E9": 1},
        ),
        (
            f"Mar 12 10:00:00 web1 nginx: {A}Mar 12 10:00:01 web1 nginx: message repeated 2 times: [ {A.strip()}]\n",
            "paths",
            {"/1": 3},
        ),
    ],
)
def test_reports(logs, text, section, rows):
    assert logs.load(logs.write("a.log", text)).total("rejected") == 0
    assert logs.section(section) == rows
    assert json.loads(json.dumps(logs.report())) == logs.report()


@pytest.mark.lists("all")
def test_a_path_is_found_by_either_spelling(logs, cast, client):
    logs.load(logs.write("b.log", line("/gr%C3%BCn", vhost="a.example")))
    client.force_login(cast.owner)
    for spelling in ("grün", "gr%C3%BCn"):
        assert "/grün" in client.get("/list/paths", {"vhost": "a.example", "q": spelling}).text


def test_a_vhost_with_and_without_port_is_one_site(logs):
    logs.load(logs.write("a.log", f"shop.example.com 2001:db8::1 {OK}\nShop.Example.com:443 192.0.2.1 {OK}\n"))
    assert {vhost.name: logs.requests(vhost.name) for vhost in Vhost.objects.all()} == {"shop.example.com": 2}


def test_the_ssl_request_log_is_named_with_its_reason_and_not_loaded(logs):
    path = logs.write("ssl_request_log", '[12/Mar/2024:10:00:00 +0000] 192.0.2.20 TLSv1.3 AES "GET /a HTTP/1.1" 100\n')
    for where, state in ((path, "failed"), (logs.folder, "skipped")):
        (file,) = logs.load(where).files
        assert (file.state, file.read) == (state, 0)
        assert "repeats the requests of ssl_access_log" in file.message


@pytest.mark.parametrize(
    "fields", ["c-ip cs-method cs-uri-stem sc-status x-session", "action src-ip", "cs-uri s-reason"]
)
def test_windows_other_logs_are_no_access_logs(logs, fields):
    logs.write("a.log", f"#Fields: date time {fields}\n{DAY} a b c d e\n")
    assert logs.load().files[0].message == "it is no access or error log"


def test_the_readers_locale_makes_no_difference(daybook):
    hit = json.loads(daybook.run("inspect", "-", "--json", input=A, LC_ALL="de_DE.UTF-8").stdout)["hits"][0]
    assert hit["time"] == "2024-03-12T10:00:01+00:00"


@pytest.mark.lists("all")
def test_the_evening_of_a_short_day_stays_on_that_day(logs, settings):
    settings.TIME_ZONE = "America/New_York"
    logs.load(logs.write("a.log", '192.0.2.22 - - [10/Mar/2024:23:30:00 -0400] "GET / HTTP/1.1" 200 10'))
    assert Log.objects.get().first_time == utc(2024, 3, 11, 3, 30)
    assert (logs.section("daily"), logs.section("hour_of_day")) == ({"2024-03-10": 1}, {"23": 1})


def test_times_without_an_offset_take_the_sources_zone_through_both_clock_changes():
    clocks = ["03-31 01:59", "03-31 02:30", "10-27 02:10", "10-27 02:50", "10-27 02:49", "10-27 02:05", "10-27 02:55"]
    text = "".join(f'{{"time": "2024-{clock}:00", "url": "/", "status": 200}}\n' for clock in clocks)
    times = [f"{hit['time']:%H:%M}" for hit in parsed(text, zone="Europe/Berlin")]
    assert times == ["00:59", "01:30", "00:10", "00:50", "00:49", "01:05", "01:55"]


@pytest.mark.parametrize(
    ("header", "zone", "hour"),
    [
        ("", "", 10),
        ("", "Asia/Tokyo", 1),
        ("#Software: Microsoft IIS\n", "Asia/Tokyo", 10),
        ("#GMT-Offset: -0800\n", "", 18),
    ],
)
def test_w3c_times_are_utc_unless_told_otherwise(logs, settings, header, zone, hour):
    settings.TIME_ZONE = "America/Lima"
    logs.load(logs.write("a.log", f"{header}{W3C} sc-status\n{DAY} ::1 200\n"), zone=zone)
    assert Log.objects.get().first_time.hour == hour


def test_a_syslog_time_without_a_year_is_the_latest_before_the_file_was_written(logs):
    path = logs.write("a.log", *(f'{day} 10:00:00 web1 app: ::1 - - "GET /" 200 1\n' for day in ("Dec 31", "Jan  1")))
    os.utime(path, (0, utc(2023, 1, 2).timestamp()))
    logs.load(path)
    assert list(logs.section("daily")) == [str(date(2022, 12, 31)), str(date(2023, 1, 1))]


def test_a_long_hole_takes_no_memory(logs):
    path = logs.write("a.log")
    with path.open("r+") as file:
        file.seek(200_000_000)
        file.write(A)
    tracemalloc.start()
    assert logs.counts(path) == (1, 0, 0)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 50_000_000
    assert logs.section("hosts") == {"192.0.2.1": 1}


@pytest.mark.parametrize(
    "history",
    [
        pytest.param([{"access.log": C + A + B}], id="lines out of order"),
        pytest.param([{"access.log": A + B}, {"access.log": C}], id="truncated in place"),
        pytest.param([{"access.log": A}, {"access.log": B + C}], id="a new file on the same inode"),
        pytest.param([{"access.log": A}, {"access.log.2.gz": A + B, "access.log": C}], id="rotated and compressed"),
        pytest.param([{"access.log": A + B}, {"access.log": A + B + C}, {}], id="each run sees it again"),
        pytest.param([{"access.log": A}, {"access.log.1": A, "access.log": B + C}, {}], id="rotated, then a restart"),
        pytest.param(
            [{"a": A}, {"a": "", "a.1": A}, {"a.1": "", "a.2": A}, {"a.2": "", "a.3": A}, {"a": B + C}],
            id="rotated three times while followed",
        ),
    ],
)
def test_rotation(logs, history):
    for files in history:
        for name, text in files.items():
            logs.write(name, text)
        logs.load()
    assert (logs.requests(), logs.totals()["bytes"]) == (3, 700)
