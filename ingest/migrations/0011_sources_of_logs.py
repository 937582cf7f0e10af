from typing import Any

import django.db.models.deletion
from django.db import migrations, models


def find_sources(apps: Any, schema_editor: Any) -> None:
    """A log that lies below the location of just one source came from that source."""
    sources = list(apps.get_model("ingest", "Source").objects.values_list("pk", "location"))
    folders = {pk: location.rstrip("/") + "/" for pk, location in sources}
    for pk, folder in folders.items():
        logs = apps.get_model("ingest", "Log").objects.filter(path__startswith=folder)
        for other, other_folder in folders.items():
            if other != pk:
                logs = logs.exclude(path__startswith=other_folder)
        logs.update(source=pk)


class Migration(migrations.Migration):
    dependencies = [("ingest", "0010_monthly_lists")]

    operations = [
        migrations.AddField(
            model_name="log",
            name="source",
            field=models.ForeignKey(
                null=True, on_delete=django.db.models.deletion.SET_NULL, related_name="+", to="ingest.source"
            ),
        ),
        migrations.RunPython(find_sources, migrations.RunPython.noop),
    ]
