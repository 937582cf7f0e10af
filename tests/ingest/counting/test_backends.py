"""The backend that answered a request filters and breaks down a report, from the detail."""

import pytest

pytestmark = pytest.mark.lists("paths")

FORMAT = '$remote_addr [$time_local] "$request" $status $body_bytes_sent $upstream_addr $upstream_response_time'


def line(path, status, backend):
    return f'192.0.2.7 [12/Mar/2024:10:00:05 +0000] "GET {path} HTTP/1.1" {status} 100 {backend} 0.250\n'


def test_it_filters_and_breaks_down(logs):
    lines = [
        line("/a", 200, "10.0.0.5:8080"),
        line("/b", 502, "10.0.0.6:8080"),
        line("/c", 502, "10.0.0.6:8080"),
        line("/logo.png", 200, "-"),
    ]
    logs.load(logs.write("a.log", *lines), vhost="a.example", format=FORMAT)

    assert logs.section("breakdown", by=["backend"]) == {"10.0.0.6:8080": 2, "10.0.0.5:8080": 1, "(none)": 1}
    assert logs.section("breakdown", by=["backend"], filters=["status=502"]) == {"10.0.0.6:8080": 2}
    assert logs.section("paths", filters=["backend=10.0.0.5:*"]) == {"/a": 1}
    assert logs.section("paths", filters=["backend=(none)"]) == {"/logo.png": 1}


def test_a_log_without_backends_has_all_its_requests_under_none(logs):
    text = '192.0.2.7 - - [12/Mar/2024:10:00:05 +0000] "GET / HTTP/1.1" 200 100\n'
    logs.load(logs.write("a.log", text), vhost="a.example")

    assert logs.section("breakdown", by=["backend"]) == {"(none)": 1}
