"""Every event once, whatever becomes of its file, its names and its store."""

import io
import json
import random
from datetime import UTC, datetime, timedelta

import pytest
from django.core.management import call_command

from customers.models import Vhost
from ingest.batches import event_store, reparse
from ingest.files import content
from ingest.gaps import verdicts
from ingest.load import archive_replay, pipeline
from ingest.models import DetailFile, EventFile, Log, RecentEvent, data_store
from ingest.upkeep import housekeeping, retention
from tests import logs as access
from tests.error_logs import events, messages, nginx, numbered
from tests.ingest.formats.errors.test_reading import SAMPLES


def expected(first, last):
    return [f"error {n}" for n in range(first, last)]


@pytest.fixture(params=["table", "files"])
def logs(logs, request, monkeypatch):
    if request.param == "files":
        monkeypatch.setattr(event_store, "FEWEST_IN_A_FILE", 3)
        monkeypatch.setattr(event_store, "FEWEST_TO_JOIN", 3)
    return logs


def test_reloaded_renamed_compressed_and_grown(logs):
    assert logs.counts(logs.write("error.log", numbered(0, 30), nginx("same", 30) * 3)) == (33, 0, 0)
    assert logs.counts(logs.write("error.log.1.gz", numbered(0, 20))) == (0, 20, 0)
    assert logs.counts(logs.write("error.log.2.gz", numbered(0, 30), nginx("same", 30) * 5)) == (2, 33, 0)
    assert messages("a.example") == expected(0, 30) + ["same"] * 5
    assert str(events()[0]).startswith("[error.log] [-] 2024/03/12 10:00:00 [error]")
    log = Log.objects.get()
    assert (log.kind, log.first_time, log.last_time) == ("error", access.START, access.START + timedelta(seconds=30))


def test_a_log_that_grows_by_any_bytes_ends_with_the_same_events(logs, monkeypatch):
    data = "".join(text for text, *_ in SAMPLES.values()).encode() * 2
    logs.load(logs.write("whole", data), server="whole")
    monkeypatch.setattr(content, "BLOCK_BYTES", 700)
    monkeypatch.setattr(pipeline, "BATCH_BYTES", 1500)
    for size in [*sorted(random.Random(1).sample(range(200, len(data)), 14)), len(data)]:
        result = logs.load(logs.write("growing", data[:size]), server="growing")
    assert result.total("read") == data.count(b"\n")
    whole, grown = ([(e.place.line, e.place.time, e.text) for e in events(servers=[s])] for s in ("whole", "growing"))
    assert len(whole) == 2 * len(SAMPLES)
    assert grown == whole


@pytest.mark.parametrize("order", ["a b ab", "ab a b", "b ab", "ab ba", "ab middle", "a aba"])
def test_joined_files_count_once(logs, order):
    a, b = numbered(0, 30), numbered(30, 60)
    texts = {"a": a, "b": b, "ab": a + b, "ba": b + a, "aba": a + b + a, "middle": numbered(10, 40)}
    assert sum(logs.counts(logs.write(name, texts[name]))[0] for name in order.split()) == 60
    assert messages("a.example") == expected(0, 60)


def test_two_servers_equal_logs_are_two(logs):
    for server in ("web1", "web2"):
        logs.write(f"{server}/error.log", numbered(0, 5))
    logs.load(logs.folder / "{server}")
    assert [event.origin.server for event in events("a.example")] == ["web1", "web2"] * 5


def test_forgetting_and_loading_again(logs):
    logs.load(path := logs.write("error.log", numbered(0, 30)))
    call_command("forget", path, stdout=io.StringIO())
    assert (logs.counts(path), messages()) == ((0, 0, 0), [])
    logs.load(path, again=True)
    assert messages() == expected(0, 30)


def test_a_later_load_names_the_log(logs):
    logs.load(path := logs.write("c.example/error.log", numbered(0, 3, None), numbered(3, 5)))
    assert messages(unplaced=True) == expected(0, 3)
    logs.load(path, vhost="b.example", server="web1")
    assert (messages("b.example", servers=["web1"]), messages("a.example")) == (expected(0, 3), expected(3, 5))
    logs.load(logs.folder / "{vhost}/error.log")
    assert (messages("c.example"), messages("a.example", "b.example", unplaced=True)) == (expected(0, 5), [])


def test_errors_are_no_traffic_and_cover_no_day(logs):
    logs.write("access.log", access.line(vhost="a.example"))
    logs.write("error.log", *(nginx(at=3600 * n) for n in range(-99, 99)), "stray\n")
    logs.load(server="web1")
    verdicts.check()
    report = logs.report("a.example")
    assert (report["totals"]["requests"], report["rejected_lines"]) == (1, 0)
    assert {"server": "web1", "day": "2024-03-10"} in report["gaps"]
    assert {"server": "web1", "day": "2024-03-13"} in report["gaps"]


def test_a_containers_log_becomes_an_access_log_with_its_first_request(logs, settings):
    notices = nginx("start worker", level="notice", server=None).replace("*3 ", "") * 5
    logs.load(logs.write("a.log", notices))
    logs.load(logs.write("a.log", notices, access.numbered(0, 9)))
    assert (logs.requests(), Log.objects.get().kind, messages()) == (9, "access", [])
    settings.KEEP_DAYS = {**settings.KEEP_DAYS, "detail": 1}
    retention.prune()
    assert DetailFile.objects.get().key == ""
    assert reparse.restore(DetailFile.objects.all())
    assert logs.requests(filters=["status=200"]) == 9


@pytest.mark.parametrize("kind", ["raw", "detail"])
def test_either_limit_prunes_events_from_the_disk(logs, settings, monkeypatch, kind):
    logs.load(path := logs.write("error.log", numbered(0, 30), nginx("new", datetime.now(UTC))))
    settings.KEEP_DAYS = {**settings.KEEP_DAYS, kind: 5}
    assert retention.prune(dry_run=True)["error events pruned"] == retention.prune()["error events pruned"] == 30
    monkeypatch.setattr(housekeeping, "GRACE", timedelta())
    housekeeping.remove_unlisted()
    stored = data_store().keys("errors/*/*")
    assert stored == set(EventFile.objects.values_list("key", flat=True))
    assert (logs.counts(path), messages()) == ((0, 31, 0), ["new"])


def test_the_archive_gives_the_same_events_again(logs, settings):
    for count in (3, 40):
        logs.load(logs.write("b.example/x.txt", "stray\n", numbered(0, count, None)), format="error", zone="Asia/Tokyo")
    logs.load(logs.write("error.log", numbered(50, 60)), server="web1")
    before = [(str(event), event.place.time) for event in events()]
    Log.objects.all().delete()
    assert messages() == []
    assert not archive_replay.replay(settings.DATA_FOLDER / "archive").failures
    assert [(str(event), event.place.time) for event in events()] == before


def test_small_appends_leave_few_rows_and_files(logs):
    for count in range(10, 130, 10):
        logs.load(logs.write("error.log", numbered(0, count)))
    assert messages() == expected(0, 120)
    assert EventFile.objects.count() <= event_store.FEWEST_TO_JOIN
    assert RecentEvent.objects.count() < event_store.FEWEST_IN_A_FILE


def test_inspect_counts_events_and_stores_nothing(logs):
    call_command("inspect", logs.write("a", SAMPLES["nginx"][0] * 30), "--json", stdout=(out := io.StringIO()))
    found = json.loads(out.getvalue())
    assert (found["format"], found["parsed"], found["events"], found["rejected"]) == ("error", 120, 30, 0)
    assert [(hit["line"], hit["site"]) for hit in found["hits"]] == [(n, "a.example") for n in (1, 5, 9)]
    assert not Log.objects.exists() and not Vhost.objects.exists()
