from typing import Any

from django.db import migrations, models


def record_names(apps: Any, schema_editor: Any) -> None:
    for source in apps.get_model("ingest", "Source").objects.all():
        source.applied_names = {"server": source.server, "vhost": source.vhost}
        source.save(update_fields=["applied_names"])


class Migration(migrations.Migration):
    dependencies = [("ingest", "0024_given_names")]

    operations = [
        migrations.AddField("source", "applied_names", models.JSONField(editable=False, null=True)),
        migrations.RunPython(record_names, migrations.RunPython.noop),
    ]
