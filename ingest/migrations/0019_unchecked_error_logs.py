"""The error logs that are stored by now are yet to be searched for torn messages."""

from django.db import migrations, models

ALL_ERROR_LOGS = "INSERT INTO ingest_uncheckederrorlog (log_id) SELECT id FROM ingest_log WHERE kind = 'error'"


class Migration(migrations.Migration):
    dependencies = [("ingest", "0018_gaps")]
    operations = [
        migrations.CreateModel(
            "UncheckedErrorLog",
            [
                (
                    "log",
                    models.OneToOneField(
                        "ingest.log", models.CASCADE, primary_key=True, related_name="+", serialize=False
                    ),
                )
            ],
        ),
        migrations.RunSQL(ALL_ERROR_LOGS, migrations.RunSQL.noop),
    ]
