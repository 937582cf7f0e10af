"""Give each run a kind. Stored runs get the one that their subject tells."""

from typing import Any

from django.db import migrations, models

KINDS_BY_SUBJECT = {"Run ": "ordered", "daybook ingest": "ingest", "Collect from ": "collect"}


def tell_kinds(apps: Any, schema_editor: Any) -> None:
    runs = apps.get_model("ingest", "Run").objects
    for beginning, kind in KINDS_BY_SUBJECT.items():
        runs.filter(subject__startswith=beginning).update(kind=kind)


class Migration(migrations.Migration):
    dependencies = [
        ("ingest", "0027_series_of_gaps"),
    ]

    operations = [
        migrations.AddField(
            model_name="run",
            name="kind",
            field=models.CharField(
                choices=[("ordered", "Ordered"), ("ingest", "Ingest"), ("collect", "Collect"), ("routine", "Routine")],
                db_default="routine",
                default="routine",
                max_length=16,
            ),
        ),
        migrations.RunPython(tell_kinds, migrations.RunPython.noop),
    ]
