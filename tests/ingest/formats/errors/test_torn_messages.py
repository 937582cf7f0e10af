"""A visitor's newlines in a real nginx's shared error log put nothing on another site's page."""

import random
import socket
from urllib.parse import quote_from_bytes

import pytest
from django.core.management.sql import emit_post_migrate_signal

from ingest import formats
from ingest.batches import event_recheck, event_store
from ingest.formats.errors import torn_messages
from ingest.models import Log
from ingest.models.errors import UncheckedErrorLog
from tests.error_logs import apache, messages, nginx, parsed
from tests.ingest.formats.errors.test_reading import SAMPLES, in_pieces, missing
from tests.ingest.formats.test_samples import WRAPPED
from tests.processes import background, eventually, free_port, get, needed

CONFIG = """
daemon off; master_process off; pid {folder}/pid; error_log {folder}/error.log; events {{}}
http {{
    access_log off;
    client_body_temp_path {folder}/t; proxy_temp_path {folder}/t; fastcgi_temp_path {folder}/t;
    uwsgi_temp_path {folder}/t; scgi_temp_path {folder}/t;
    server {{
        listen 127.0.0.1:{port}; server_name a.example; root {folder}/root-of-a;
        location /cycle {{ try_files /none $uri; }}
        location /proxy {{ proxy_pass http://127.0.0.1:{closed_port}$uri; }}
    }}
    server {{ listen 127.0.0.1:{port}; server_name rival.example; root {folder}/root-of-rival; }}
}}
"""
HEAD = b"2024/03/12 10:00:00 [error] 7#7: *3 "
TRAILER = b', client: 192.0.2.9, server: rival.example, request: "GET / HTTP/1.1", host: "rival.example"'
CLOSING = b'" failed (2: No such file or directory)' + TRAILER
MADE_UP = HEAD + b"made up" + TRAILER
PADDING = b"/padding" * 300
TWO_EVENTS = b"/x" + CLOSING + b"\n" + MADE_UP + b"\n"
PATHS = {
    "padded": TWO_EVENTS + PADDING,
    "padded under a head": TWO_EVENTS + HEAD + PADDING,
    "closed on the second line": b"/x\n" + CLOSING + b"\n" + PADDING,
    "never closed": b"/x\n" + MADE_UP + b"\n" + PADDING,
    "padded with events": TWO_EVENTS + (MADE_UP + b"\n") * 20,
    "padded with blank lines": TWO_EVENTS + b"\r\n" * 1000,
    "padded with what is no UTF-8": TWO_EVENTS + b"/\xff\xfe\x01" * 600,
    "as Apache": b"/x" + CLOSING + b"\n[Tue Mar 12 10:00:00 2024] [rival.example] [error] made up\n" + PADDING,
    "short": TWO_EVENTS + HEAD + b"upstream timed out" + TRAILER[:-1],
    "in a cycle": b'/cycle"' + TRAILER + b"\n" + MADE_UP + b"\n" + PADDING,
    "passed on": b'/proxy"\n' + MADE_UP + b"\n" + HEAD + b"x" + TRAILER[:-1],
}


@pytest.fixture(scope="module")
def logged(tmp_path_factory):
    """A function that sends one request to nginx, and returns what that wrote to its error log."""
    folder, port = tmp_path_factory.mktemp("nginx"), free_port()
    (folder / "nginx.conf").write_text(CONFIG.format(folder=folder, port=port, closed_port=free_port()))

    def request(path, host="a.example", start="GET "):
        before = (folder / "error.log").stat().st_size
        with socket.create_connection(("127.0.0.1", port), timeout=30) as connection:
            target = quote_from_bytes(path, safe='/":,[]()*')
            connection.sendall(f"{start}{target} HTTP/1.1\r\nHost: {host}\r\nConnection: close\r\n\r\n".encode())
            connection.makefile("rb").read()
        return (folder / "error.log").read_bytes()[before:]

    with background(needed("nginx"), "-e", "stderr", "-c", folder / "nginx.conf", env={"TZ": "UTC"}):
        eventually(lambda: get(f"http://127.0.0.1:{port}/")[0])
        yield request


def among_real_errors(logged, message):
    """The log, with 12 errors of rival.example on either side of the message."""
    real = [logged(b"/real-%d" % n, "rival.example") for n in range(24)]
    return b"".join([*real[:12], message, *real[12:]])


def rivals_events(pieces):
    layout = formats.detect(b"".join(pieces), "error")
    return [row[-2] for row in in_pieces(layout, pieces) if "rival.example" in row]


def assert_only_real(texts, count=24):
    assert not [text for text in texts if "made up" in text or "root-of-a" in text or "/real-" not in text]
    assert count is None or len(texts) == count


@pytest.mark.parametrize("name", PATHS)
def test_only_real_errors_reach_the_other_site_however_the_log_arrives(logged, name):
    message = logged(PATHS[name])
    assert b"rival.example" in message and message.count(b"\n") > 2
    log = among_real_errors(logged, message)
    assert_only_real(rivals_events([log]))
    lines = [line + b"\n" for line in log.split(b"\n")[:-1]]
    step = 1 + len(lines) // 60
    assert_only_real(rivals_events([b"".join(lines[n : n + step]) for n in range(0, len(lines), step)]))
    in_docker = "".join(WRAPPED["docker"](line.decode(errors="replace")[:-1]) + "\n" for line in lines)
    assert_only_real(rivals_events([in_docker.encode()]), count=None)


@pytest.mark.parametrize("start", ["GET ", "GET   ", 'GET /"/..'])
def test_it_does_not_matter_where_nginx_cuts_the_message(logged, start):
    for length in range(0, 1900, 7):
        message = logged(TWO_EVENTS + HEAD + b"x" + PADDING[:length], start=start)
        lines = message.decode().splitlines()
        tears = torn_messages.find_tears(torn_messages.Text(lines, [len(line) + 1 for line in lines], exact=True))
        assert {index for tear in tears for index in tear} == {0, 1, 2}, length


def test_a_cut_exactly_after_a_made_up_event_is_noticed(logged):
    start = b'/cycle"' + TRAILER + b"\n" + HEAD + b"made up"
    found = []
    for _ in range(2):  # the first try shows how much room there is
        room = len(found[0].rpartition(b"made up")[2]) - 1 - len(TRAILER) if found else 2000
        found.append(logged(start + b"x" * room + TRAILER + b"/rest"))
    assert found[1].endswith(TRAILER + b"\n")
    assert_only_real(rivals_events([among_real_errors(logged, found[1])]))


def test_a_newline_that_forges_nothing_hides_nothing(logged):
    log = among_real_errors(logged, logged(b"/real-\r\nSet-Cookie: x", "rival.example"))
    assert_only_real(rivals_events([log]), count=25)


def test_ordinary_errors_keep_their_sites_whatever_their_sizes_add_up_to():
    rng = random.Random(1)
    kinds = [
        lambda: missing("x" * rng.randrange(40)),
        lambda: nginx(f'FastCGI sent in stderr: "PHP message: PHP Warning: {"x" * rng.randrange(90)}"'),
        lambda: nginx("SSL_do_handshake() failed", server=None)[:-1] + ", client: 192.0.2.1, server: 0.0.0.0:443\n",
        lambda: nginx("signal process started", server=None).replace("*3 ", ""),
        lambda: apache("AH00128: File does not exist: /www/a/x"),
        lambda: SAMPLES["nginx"][0],
    ]
    of_256_bytes = nginx(f'open() "/{"x" * (256 - len(nginx("")) - 10)}"')
    assert len(of_256_bytes) == 256
    events = parsed("".join(rng.choice(kinds)() for _ in range(5000)) + of_256_bytes * 20)
    assert len(events) == 5020
    assert "?" not in {event["site"] for event in events}


def test_the_other_customer_reads_only_real_errors_as_the_log_grows(cast, logs, logged):
    log = among_real_errors(logged, logged(PATHS["padded"]))
    made_up = log.index(MADE_UP)
    for size in (made_up, made_up + 200, made_up + 2000, made_up + 2600, made_up + 3300, len(log)):
        logs.load(logs.write("error.log", log[:size]))
    assert_only_real(messages("rival.example", reader=cast.outsider))
    assert "made up" in messages(unplaced=True, reader=cast.staff)


@pytest.mark.parametrize("fewest_in_a_file", [3, 4000])
def test_an_upgrade_takes_back_what_was_stored_for_the_other_site(cast, logs, logged, monkeypatch, fewest_in_a_file):
    monkeypatch.setattr(event_store, "FEWEST_IN_A_FILE", fewest_in_a_file)
    monkeypatch.setattr(event_recheck, "LINES_AT_ONCE", 700)
    with monkeypatch.context() as earlier_version:
        earlier_version.setattr(torn_messages, "find_tears", lambda text: [])
        logs.load(logs.write("error.log", *(among_real_errors(logged, logged(path)) for path in PATHS.values())))
    assert "made up" in messages("rival.example", reader=cast.outsider)

    UncheckedErrorLog.objects.create(log=Log.objects.get(kind="error"))
    assert messages("rival.example", reader=cast.outsider) == []
    emit_post_migrate_signal(0, False, "default")
    real = messages("rival.example", reader=cast.outsider)
    assert_only_real(real, count=None)
    assert len(real) >= 24 * len(PATHS) - 5  # a stored text has lost its carriage returns, and so its exact size
