"""Sums of bytes stay exact past 64 bits."""

import json
import zipfile
from datetime import date
from importlib import import_module

import pytest
from django.db import connection

from customers.access import Operator, guard
from customers.models import Rule, Vhost
from ingest.models import DailySummary, MonthlyList
from ingest.summaries import planner, stale_days
from reports.archive import making
from reports.business import usage
from reports.engine import monthly, query
from reports.output import renderers
from tests.logs import DAY, line

SIZE = 10**15 - 1
TOTAL = 10_000 * SIZE


def load_huge_lines(logs, seconds_apart=1, vhosts=("a.example",)):
    lines = (line("/big.iso", n * seconds_apart, size=SIZE, vhost=vhosts[n % len(vhosts)]) for n in range(10_000))
    logs.load(logs.write("huge.log", *lines))


def select_sums():
    views = ("daily_totals", "daily_rows WHERE dimension = 'paths'", "places")
    with connection.cursor() as cursor:
        cursor.execute("SELECT " + ", ".join(f"(SELECT sum(bytes) FROM reporting.{view})" for view in views))
        return set(cursor.fetchone())


def test_one_day_is_exact_in_totals_lists_filters_views_and_files(logs):
    load_huge_lines(logs)
    for filters in ([], ["status=200"]):
        answer = logs.report(sections=["all"], filters=filters, first=DAY, last=DAY)
        assert answer["totals"]["bytes"] == TOTAL
        for name in ("paths", "status", "daily", "hour_of_day", "directories", "vhosts"):
            assert sum(row["bytes"] for row in answer["sections"][name]) == TOTAL
    assert select_sums() == {TOTAL}

    asked = query.parse(guard(Operator(), ["a.example"]), DAY, DAY, ["paths"])
    for name in ("json", "csv", "analog", "text"):
        with renderers.produce(asked, renderers.FORMATS[name]) as file:
            assert str(TOTAL) in file.read().decode().replace(",", "")
    with renderers.produce(asked, making.EXPORTS["vhost-export"]) as file, zipfile.ZipFile(file) as export:
        assert json.loads(export.read("a.example/totals.jsonl"))["bytes"] == TOTAL
        assert f'"bytes":{TOTAL}' in export.read("a.example/lists.jsonl").decode()


@pytest.mark.parametrize("vhosts", [("a.example",), ("a.example", "b.example")])
def test_many_days_vhosts_and_merged_months_are_exact(logs, monkeypatch, vhosts):
    load_huge_lines(logs, 100 * len(vhosts) ** 2, vhosts)
    monkeypatch.setattr(monthly, "FEWEST_REQUESTS", 1)
    monkeypatch.setattr(monthly, "_long_lists", lambda days: ["paths"])
    monthly.merge_ended()
    assert MonthlyList.objects.exists()
    for filters in ([], ["status=200"]):
        answer = logs.report(sections=["paths"], filters=filters)
        assert answer["totals"]["bytes"] == answer["sections"]["paths"][0]["bytes"] == TOTAL
    assert select_sums() == {TOTAL}


def test_a_day_that_is_summarised_in_parts_is_exact(logs, monkeypatch):
    monkeypatch.setattr(planner, "BATCH_ROWS", 4000)
    load_huge_lines(logs)
    assert logs.totals()["bytes"] == logs.section("paths", measure="bytes")["/big.iso"] == TOTAL


def test_an_upgrade_mends_a_sum_that_wrapped(logs):
    load_huge_lines(logs)
    DailySummary.objects.update(bytes=TOTAL - 2**64)
    with connection.cursor() as cursor:
        cursor.execute(import_module("reports.migrations.0007_wide_bytes").MEND)
    stale_days.summarise_stale()
    assert logs.totals()["bytes"] == TOTAL


def test_usage_is_exact_for_counted_and_excluded_traffic(logs):
    Rule.objects.create(vhost=Vhost.objects.create(name="b.example"), kind="exclude path", pattern="/big.iso")
    for vhost in ("a.example", "b.example"):
        logs.load(logs.write(vhost, *(line("/big.iso", n, size=SIZE, vhost=vhost) for n in range(10_000))))
    month = date(2024, 3, 1)
    rows = usage.count_usage(month, usage.list_accounts(month)).rows
    assert [sum(row[name] for row in rows) for name in ("people_bytes", "excluded_bytes")] == [TOTAL, TOTAL]
