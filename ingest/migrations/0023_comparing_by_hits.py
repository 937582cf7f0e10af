import django.db.models.deletion
from django.db import migrations, models

# Bringing all pruned detail back from the archive could fill the disk. `daybook rebuild` compares those logs too.
COMPARE_AGAIN = """
    UPDATE ingest_log SET uncompared_from = first_time, uncompared_until = last_time
    WHERE id NOT IN (SELECT unnest(log_ids) FROM ingest_detailfile WHERE key = '')
"""


class Migration(migrations.Migration):
    dependencies = [("ingest", "0022_repeats")]

    operations = [
        migrations.RemoveConstraint("overlap", "one_overlap_per_pair"),
        migrations.RemoveIndex("overlap", "unsettled_overlaps"),
        migrations.RemoveField("overlap", "settled"),
        migrations.RemoveField("overlap", "runs"),
        migrations.RemoveField("overlap", "host_repeats"),
        migrations.RemoveField("overlap", "guest_repeats"),
        migrations.RenameField("overlap", "host", "first"),
        migrations.RenameField("overlap", "guest", "second"),
        migrations.AddConstraint(
            "overlap", models.UniqueConstraint(fields=("first", "second"), name="one_overlap_per_pair")
        ),
        migrations.RemoveIndex("log", "unsought_logs"),
        migrations.RemoveField("log", "unsought"),
        migrations.RemoveField("log", "mark"),
        migrations.RemoveField("log", "mark_line"),
        migrations.AlterField("log", "mark_time", models.DateTimeField(null=True)),
        migrations.RenameField("log", "mark_time", "opened"),
        migrations.AddField("log", "uncompared_from", models.DateTimeField(null=True)),
        migrations.AddField("log", "uncompared_until", models.DateTimeField(null=True)),
        migrations.AddField("log", "repeats_brought", models.BigIntegerField(default=0)),
        migrations.AddField("log", "replaced", models.BooleanField(default=False)),
        migrations.AddField("log", "renamed", models.BooleanField(default=False)),
        migrations.AddField(
            "log",
            "copy_of",
            models.ForeignKey(
                null=True, on_delete=django.db.models.deletion.SET_NULL, related_name="copies", to="ingest.log"
            ),
        ),
        migrations.AddIndex(
            "log",
            models.Index(condition=models.Q(uncompared_from__isnull=False), fields=["id"], name="uncompared_logs"),
        ),
        migrations.AddIndex("log", models.Index(fields=["last_time"], name="logs_by_last_time")),
        migrations.AddIndex("log", models.Index(fields=["updated"], name="logs_by_growth")),
        migrations.AddIndex("log", models.Index(fields=["server", "covers_until"], name="logs_by_server_and_end")),
        migrations.AddField("detailfile", "first_time", models.DateTimeField(null=True)),
        migrations.AddField("detailfile", "last_time", models.DateTimeField(null=True)),
        migrations.RunSQL(COMPARE_AGAIN),
    ]
