"""A corrected name moves a log's lines, and never copies them."""

import shutil
from datetime import timedelta

import pytest
from django.core.management import call_command

from customers.models import Vhost
from ingest.collect import collector
from ingest.ledger import log_records
from ingest.load import archive_replay, seen_files
from ingest.models import Feed, Log, Segment, Server, Source, data_store
from ingest.summaries import stale_days
from ingest.upkeep import housekeeping, retention
from portal.operations import troubles
from tests.logs import line, numbered
from tests.sending import Sender, take

pytestmark = pytest.mark.lists("browsers", "paths", "servers")

VARIED = numbered(0, 300)
PROBES = "".join(line("/health", at) for at in range(300))


@pytest.fixture(autouse=True)
def untouched_files_are_passed_over(monkeypatch):
    monkeypatch.setattr(seen_files, "SETTLED_NANOSECONDS", -1)


def collect(source, **changes):
    Source.objects.filter(pk=source.pk).update(**changes)
    assert not collector.collect(source.pk).errors
    stale_days.summarise_stale()


def by_site(logs):
    counts = {vhost.name: logs.requests(vhost.name) for vhost in Vhost.objects.all()}
    return {name: count for name, count in counts.items() if count}


def second_site_troubles():
    return [text for key, text in troubles.find_troubles().items() if key.startswith("second site")]


@pytest.mark.parametrize("text", [VARIED, PROBES], ids=["varied", "probes"])
def test_a_sources_server_and_vhost_are_corrected_and_the_correction_undone(logs, text):
    logs.write("access.log", text)
    rotated_away = logs.write("access.log.9", numbered(-9000, -8990))
    source = Source.objects.create(name="web", location=str(logs.folder), server="wbe3", vhost="worng.example")
    collect(source)
    rotated_away.unlink()
    for server, vhost in [("web3", "worng.example"), ("web3", "right.example"), ("wbe3", "worng.example")]:
        collect(source, server=server, vhost=vhost)
        assert (logs.section("servers"), by_site(logs)) == ({server: 310}, {vhost: 310})
    assert Log.objects.count() == 2


@pytest.mark.parametrize("text", [VARIED, PROBES], ids=["varied", "probes"])
def test_a_server_that_a_pattern_names_is_renamed(logs, text):
    logs.write("web1/access.log", text)
    source = Source.objects.create(name="all", location=str(logs.folder), pattern="{server}/access.log*")
    collect(source)
    Server.objects.update(name="front")
    logs.write("web1/access.log", text, line("/later", 400))
    collect(source)
    assert logs.requests() == 301
    (logs.folder / "web1").rename(logs.folder / "web9")
    collect(source)
    assert logs.section("servers") == {"web9": 301}
    (logs.folder / "web9").rename(logs.folder / "web1")
    logs.load(logs.folder / "{server}")
    assert logs.section("servers") == {"web1": 301}


@pytest.mark.parametrize(("text", "name"), [(VARIED, "other.log"), (PROBES, "a.log")], ids=["varied", "probes"])
def test_a_file_is_moved_to_the_right_folder(logs, text, name):
    path = logs.write("wrong.example/a.log", text)
    logs.write("wrong.example/own.log", line("/own", 999))
    logs.load(logs.folder / "{vhost}")
    (logs.folder / "right.example").mkdir()
    path.rename(logs.folder / "right.example" / name)
    result = logs.load(logs.folder / "{vhost}")
    assert by_site(logs) == {"wrong.example": 1, "right.example": 300}
    assert result.files[0].message == "its lines are moved from wrong.example"
    assert logs.load(logs.folder / "{vhost}").files[0].message == ""


def test_a_source_is_corrected_when_none_of_its_files_is_left_and_then_pointed_elsewhere(logs):
    logs.write("a.log", VARIED)
    source = Source.objects.create(name="web", location=str(logs.folder), pattern="a.log", vhost="wrong.example")
    collect(source)
    logs.write("a.log", numbered(400, 410))
    collect(source, vhost="a.example")
    assert by_site(logs) == {"a.example": 310}
    logs.write("b.log", numbered(500, 520))
    collect(source, pattern="b.log", vhost="b.example")
    assert by_site(logs) == {"a.example": 310, "b.example": 20}


def test_one_misfiled_file_takes_no_other_along(logs):
    gone = logs.write("old.example/1.log", numbered(-900, -880))
    logs.write("new.example/own.log", line("/own", 999))
    source = Source.objects.create(name="all", location=str(logs.folder), pattern="{vhost}/*.log")
    collect(source)
    gone.unlink()
    misfiled = logs.write("old.example/2.log", VARIED)
    collect(source)
    misfiled.rename(logs.folder / "new.example/2.log")
    collect(source)
    assert by_site(logs) == {"old.example": 20, "new.example": 301}


def test_moving_takes_no_log_that_only_looks_alike(logs):
    sites = ["a.example", "b.example", "c.example"]
    for site in sites:
        logs.write(f"{site}/access.log", PROBES)
    logs.load(logs.folder / "{vhost}", server="wbe3")
    for move in (True, False):
        logs.load(logs.folder / "{vhost}", server="web3", move=move)
        assert (by_site(logs), logs.section("servers")) == (dict.fromkeys(sites, 300), {"web3": 900})


def test_lines_of_days_that_are_no_longer_kept_stay_where_they_are(logs, settings, capsys):
    logs.load(path := logs.write("a.log", VARIED), vhost="a.example")
    settings.KEEP_DAYS = {**settings.KEEP_DAYS, "raw": 30, "detail": 30}
    retention.prune()
    (file,) = logs.load(path, vhost="b.example", move=True).files
    assert file.message == "its lines stay with a.example, as logs of those days are no longer kept"
    call_command("ingest", logs.write("late.log", line("/late")), "--vhost=a.example")
    assert "At most 1 new" in capsys.readouterr().out
    assert by_site(logs) == {"a.example": 300}


def test_a_copy_that_nobody_was_told_of_is_moved_too(logs):
    path = logs.write("a.log", VARIED)
    for vhost in ("wrong.example", "right.example"):
        logs.load(path, vhost=vhost)
    Log.objects.update(copy_of=None)
    logs.load(path, vhost="right.example", move=True)
    assert by_site(logs) == {"right.example": 300}


def test_watched_paths_get_another_vhost(logs):
    logs.write("access.log", PROBES)
    for vhost in ("wrong.example", "right.example"):
        logs.load(vhost=vhost, watched=True)
    assert by_site(logs) == {"right.example": 300}


def test_a_feeds_vhost_is_corrected(logs):
    web1 = Sender("web1")
    sent = web1.ship(VARIED, vhost="wrong.example")
    take()
    Feed.objects.update(vhost="right.example")
    web1.ship(line("/later", 400), sent, vhost="wrong.example")
    take()
    assert by_site(logs) == {"right.example": 301}


def test_a_varied_log_under_a_second_server_is_the_same_log(logs):
    for server in ("web1", "web2"):
        logs.write(f"{server}/access.log", VARIED)
        logs.write(f"{server}/checks.log", "".join(line("/up", n, client=f"203.0.113.{n % 60}") for n in range(300)))
    result = logs.load(logs.folder / "{server}")
    assert logs.section("servers") == {"web1": 600, "web2": 300}
    assert (result.total("loaded"), "the log that web1 has" in result.files[2].message) == (900, True)
    assert logs.counts(logs.folder / "web1/access.log", server="web3") == (0, 300, 0)
    assert logs.section("servers") == {"web1": 300, "web2": 300, "web3": 300}


def test_two_servers_that_ship_one_file_from_its_first_line(logs):
    senders = Sender("web1"), Sender("web2")
    for first, last in [(0, 2), (2, 300)]:
        for sender in senders:
            sender.ship(numbered(first, last), len(numbered(0, first)))
        take()
    assert logs.requests() == 300


def test_a_servers_log_that_begins_with_anothers_health_checks_is_its_own(logs):
    logs.load(logs.write("web1/access.log", PROBES), server="web1")
    logs.load(logs.write("web2/access.log", PROBES, numbered(300, 400)), server="web2")
    assert logs.section("servers") == {"web1": 300, "web2": 400}


def test_a_load_by_hand_for_a_second_site_says_so_and_offers_the_move(logs, capsys):
    path = logs.write("a.log", VARIED)
    call_command("ingest", path, "--vhost=wrong.example")
    call_command("ingest", path, "--vhost=right.example")
    assert "To move them from wrong.example, run this load again with --move" in capsys.readouterr().out
    assert by_site(logs) == {"wrong.example": 300, "right.example": 300}
    assert "wrong.example was loaded for right.example too" in second_site_troubles()[0]

    for vhost in ("right.example", "right.example", "wrong.example", "third.example"):
        call_command("ingest", path, "--vhost", vhost, "--move")
        assert (by_site(logs), second_site_troubles()) == ({vhost: 300}, [])


def test_the_admin_moves_the_lines_or_keeps_them_for_both(logs, admin_client):
    def act(action, *chosen):
        data = {"action": action, "_selected_action": [log.pk for log in chosen], "confirmed": "yes"}
        page = admin_client.post("/admin/ingest/log/", data, follow=True)
        stale_days.summarise_stale()
        return page.text

    for site in ("a.example", "b.example"):
        logs.write(f"{site}/1.log", VARIED)
        logs.write(f"{site}/2.log", numbered(1000, 1020))
    logs.load(logs.folder / "{vhost}")
    logs.load(logs.write("a.example/1.log", VARIED, line("/later", 400)), vhost="a.example")
    first, _, copy, small_copy = Log.objects.order_by("pk")
    assert admin_client.get("/admin/ingest/log/?second_site=open").context["cl"].result_count == 4
    assert "Tick only the log of the right site" in act("move_here", first, copy)
    act("keep_both", small_copy)
    for _ in range(2):
        act("move_here", copy)
        assert (by_site(logs), second_site_troubles()) == ({"a.example": 20, "b.example": 321}, [])
    logs.load(logs.folder / "{vhost}")
    assert by_site(logs) == {"a.example": 20, "b.example": 321}


def test_the_archive_alone_gives_the_corrected_names(logs, settings, tmp_path):
    path = logs.write("a.log", VARIED)
    logs.load(path, vhost="wrong.example", server="wbe3")
    logs.load(path, vhost="right.example", server="web3", move=True)
    shutil.copytree(settings.DATA_FOLDER / "archive", tmp_path / "bare")
    Log.objects.all().delete()
    archive_replay.replay(tmp_path / "bare")
    assert list(Log.objects.values_list("server__name", "vhost")) == [("web3", "right.example")]


def test_the_archive_alone_keeps_parked_sites_apart(logs, settings, tmp_path):
    for site in ("a.example", "b.example"):
        logs.write(f"{site}/access.log", PROBES)
    logs.load(logs.folder / "{vhost}")
    shutil.copytree(settings.DATA_FOLDER / "archive", tmp_path / "bare")
    shutil.rmtree(logs.folder)
    Log.objects.all().delete()
    archive_replay.replay(tmp_path / "bare")
    assert sorted(Log.objects.values_list("vhost", flat=True)) == ["a.example", "b.example"]


@pytest.mark.parametrize("rows_are_lost", [False, True])
def test_pruning_reaches_a_log_that_was_forgotten_and_loaded_again(logs, settings, monkeypatch, rows_are_lost):
    logs.load(path := logs.write("a.log", VARIED))
    forgotten = Log.objects.get()
    log_records.forget([forgotten])
    logs.load(path, again=True)
    if rows_are_lost:  # as version 0.2 left it
        forgotten.delete()
    housekeeping.tidy()
    assert (Segment.objects.count(), logs.requests()) == (2, 300)
    monkeypatch.setattr(housekeeping, "GRACE", timedelta(0))
    settings.KEEP_DAYS = {**settings.KEEP_DAYS, "raw": 30}
    retention.prune()
    housekeeping.tidy()
    assert data_store().keys("archive/**/*.log.zst") == set()
