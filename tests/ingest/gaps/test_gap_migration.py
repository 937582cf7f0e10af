"""What staff said of gaps, and the empty logs that were seen, outlast the change to stretches of time."""

from datetime import UTC, datetime, timedelta
from importlib import import_module
from pathlib import Path

from django.db import connection
from django.db.migrations.loader import MigrationLoader

from ingest import migrations
from ingest.gaps import verdicts
from ingest.models import Server
from ingest.models.servers import Origin
from tests.ingest.gaps.test_checking import deliver


def march(day, hour=0, minute=0):
    return datetime(2024, 3, day, hour, minute, tzinfo=UTC)


def test_accepted_days_and_empty_logs_are_carried_over(logs):
    deliver(logs, 1, 4, 6, 8, 9)
    Origin.objects.all().delete()
    (name,) = (path.stem for path in Path(migrations.__file__).parent.glob("*[0-9]_gaps.py"))
    apps = MigrationLoader(connection).project_state(("ingest", name)).apps
    empty_log, server_day = apps.get_model("ingest", "EmptyLog"), apps.get_model("ingest", "ServerDay")
    server = Server.objects.get().pk
    with connection.cursor() as cursor:
        cursor.execute("SET CONSTRAINTS ALL IMMEDIATE")
    with connection.schema_editor() as editor:
        for model in (empty_log, server_day):
            if model._meta.db_table not in connection.introspection.table_names():
                editor.create_model(model)
        empty_log.objects.create(server_id=server, opened=march(5, 6, 25))
        for start, end in [(march(2, 6, 15), march(3)), (march(3), march(4)), (march(4), march(4, 6, 25))]:
            lacks = {"lacks_from": start, "lacks_until": end, "state": "partial"}
            server_day.objects.create(server_id=server, day=start.date(), note="Lost.", **lacks)
        import_module(f"ingest.migrations.{name}").keep_what_is_known(apps, editor)
    verdicts.check(again=True)
    gaps = logs.report("a.example", last=(march(10) - timedelta(1)).date())["gaps"]
    expected = [("02", "Lost."), ("03", "Lost."), ("04", "Lost."), ("07", None), ("08", None)]
    assert [(gap["day"][-2:], gap.get("note")) for gap in gaps] == expected
