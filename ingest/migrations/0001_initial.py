import django.contrib.postgres.fields
import django.contrib.postgres.indexes
import django.db.models.deletion
from django.db import migrations, models


class Migration(migrations.Migration):
    initial = True

    dependencies = [
        ("customers", "0001_initial"),
    ]

    operations = [
        migrations.CreateModel(
            name="Installation",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("id_key", models.BinaryField()),
                ("holds_sample", models.BooleanField(default=False)),
            ],
        ),
        migrations.CreateModel(
            name="Log",
            fields=[
                ("id", models.AutoField(primary_key=True, serialize=False)),
                ("head", models.CharField(db_index=True, max_length=64)),
                ("lead", models.BinaryField()),
                ("format", models.TextField()),
                ("given_format", models.TextField(blank=True)),
                ("given_zone", models.CharField(blank=True, max_length=64)),
                ("headers", models.BinaryField(default=bytes)),
                (
                    "forgotten",
                    models.BooleanField(default=False, help_text="Its lines don't count, and aren't loaded again."),
                ),
                ("path", models.TextField(verbose_name="last loaded from")),
                ("vhost", models.CharField(blank=True, max_length=253, verbose_name="vhost given")),
                ("vhost_outranks", models.BooleanField(default=False)),
                ("lines_have_vhosts", models.BooleanField(default=False)),
                ("named_lines", models.BigIntegerField(default=0)),
                ("size", models.BigIntegerField(default=0, verbose_name="bytes")),
                ("hits", models.BigIntegerField(default=0, verbose_name="requests")),
                ("repeated", models.BigIntegerField(default=0, verbose_name="of which counted in another log")),
                ("rejected", models.BigIntegerField(default=0, verbose_name="rejected lines")),
                ("first_time", models.DateTimeField(null=True, verbose_name="first request")),
                ("last_time", models.DateTimeField(null=True, verbose_name="last request")),
                ("mark_time", models.DateTimeField(db_index=True, null=True)),
                ("mark", models.TextField(blank=True)),
                ("mark_line", models.BigIntegerField(null=True)),
                (
                    "ends",
                    django.contrib.postgres.fields.ArrayField(
                        base_field=models.BigIntegerField(), default=list, size=None
                    ),
                ),
                ("damaged", models.BooleanField(default=False)),
                (
                    "route_ids",
                    django.contrib.postgres.fields.ArrayField(
                        base_field=models.BigIntegerField(), default=list, size=None
                    ),
                ),
                ("updated", models.DateTimeField(auto_now=True, verbose_name="last grew")),
            ],
        ),
        migrations.CreateModel(
            name="SeenFile",
            fields=[
                ("id", models.CharField(max_length=64, primary_key=True, serialize=False)),
                ("path", models.TextField()),
                ("head", models.CharField(blank=True, db_index=True, max_length=64)),
                ("stamp", models.TextField()),
                ("state", models.CharField(max_length=16)),
                ("message", models.TextField(blank=True)),
                ("format", models.TextField(blank=True)),
                ("lines", models.BigIntegerField()),
                ("seen", models.DateTimeField(auto_now=True)),
            ],
            options={
                "verbose_name": "file",
            },
        ),
        migrations.CreateModel(
            name="Server",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("name", models.CharField(max_length=100, unique=True)),
            ],
        ),
        migrations.CreateModel(
            name="Unlisted",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("pattern", models.TextField(db_index=True)),
                ("since", models.DateTimeField(auto_now_add=True)),
            ],
        ),
        migrations.CreateModel(
            name="DailyList",
            fields=[
                (
                    "pk",
                    models.CompositePrimaryKey(
                        "vhost_id", "dimension", "day", blank=True, editable=False, primary_key=True, serialize=False
                    ),
                ),
                ("dimension", models.CharField(max_length=32)),
                ("day", models.DateField()),
                ("rows", models.TextField()),
                (
                    "vhost",
                    models.ForeignKey(
                        db_constraint=False,
                        db_index=False,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        related_name="+",
                        to="customers.vhost",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="DetailFile",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("key", models.TextField()),
                ("rows", models.IntegerField()),
                ("text_bytes", models.BigIntegerField()),
                ("log_ids", django.contrib.postgres.fields.ArrayField(base_field=models.IntegerField(), size=None)),
            ],
            options={
                "indexes": [django.contrib.postgres.indexes.GinIndex(fields=["log_ids"], name="detail_files_by_log")],
            },
        ),
        migrations.CreateModel(
            name="Portion",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("day", models.DateField(db_index=True)),
                (
                    "route_ids",
                    django.contrib.postgres.fields.ArrayField(base_field=models.BigIntegerField(), size=None),
                ),
                ("rows", django.contrib.postgres.fields.ArrayField(base_field=models.IntegerField(), size=None)),
                (
                    "file",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="portions", to="ingest.detailfile"
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="RejectedLine",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("path", models.TextField(verbose_name="file")),
                ("line", models.BigIntegerField()),
                ("reason", models.TextField()),
                ("text", models.TextField()),
                (
                    "log",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="rejected_lines", to="ingest.log"
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Route",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("name", models.CharField(max_length=253, unique=True)),
                ("rules", models.CharField(max_length=64)),
                (
                    "since",
                    models.DateTimeField(
                        blank=True,
                        help_text="The name came from another customer. Hits before this moment are in “unassigned”.",
                        null=True,
                        verbose_name="earlier hits withheld until",
                    ),
                ),
                (
                    "vhost",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT, related_name="routes", to="customers.vhost"
                    ),
                ),
            ],
            options={
                "verbose_name": "logged name",
            },
        ),
        migrations.AddField(
            model_name="log",
            name="server",
            field=models.ForeignKey(
                blank=True, null=True, on_delete=django.db.models.deletion.PROTECT, to="ingest.server"
            ),
        ),
        migrations.CreateModel(
            name="VhostDay",
            fields=[
                (
                    "pk",
                    models.CompositePrimaryKey(
                        "vhost_id", "day", blank=True, editable=False, primary_key=True, serialize=False
                    ),
                ),
                ("day", models.DateField()),
                ("generation", models.BigIntegerField()),
                ("summarised", models.BigIntegerField()),
                (
                    "vhost",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="+",
                        to="customers.vhost",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="DailySummary",
            fields=[
                (
                    "pk",
                    models.CompositePrimaryKey(
                        "vhost_id", "day", blank=True, editable=False, primary_key=True, serialize=False
                    ),
                ),
                ("day", models.DateField()),
                ("requests", models.BigIntegerField()),
                ("bytes", models.BigIntegerField()),
                ("pages", models.BigIntegerField()),
                ("visits", models.BigIntegerField()),
                ("bot_requests", models.BigIntegerField()),
                ("bounces", models.BigIntegerField()),
                ("visit_seconds", models.BigIntegerField()),
                ("visitors", models.BigIntegerField()),
                ("hosts", models.BigIntegerField()),
                ("visitor_ids", models.BinaryField()),
                ("host_ids", models.BinaryField()),
                (
                    "vhost",
                    models.ForeignKey(
                        db_constraint=False,
                        db_index=False,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        related_name="+",
                        to="customers.vhost",
                    ),
                ),
            ],
            options={
                "indexes": [models.Index(fields=["day"], name="summaries_by_day")],
            },
        ),
        migrations.CreateModel(
            name="Overlap",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("settled", models.BooleanField(default=False)),
                ("runs", models.JSONField(default=list)),
                ("host_repeats", models.JSONField(default=list)),
                ("guest_repeats", models.JSONField(default=list)),
                (
                    "guest",
                    models.ForeignKey(on_delete=django.db.models.deletion.CASCADE, related_name="+", to="ingest.log"),
                ),
                (
                    "host",
                    models.ForeignKey(
                        db_index=False, on_delete=django.db.models.deletion.CASCADE, related_name="+", to="ingest.log"
                    ),
                ),
            ],
            options={
                "indexes": [
                    models.Index(condition=models.Q(("settled", False)), fields=["host"], name="unsettled_overlaps")
                ],
                "constraints": [models.UniqueConstraint(fields=("host", "guest"), name="one_overlap_per_pair")],
            },
        ),
        migrations.CreateModel(
            name="Segment",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("start", models.BigIntegerField()),
                ("size", models.BigIntegerField()),
                ("first_line", models.BigIntegerField()),
                ("lines", models.IntegerField()),
                ("hits", models.IntegerField()),
                ("rejected", models.IntegerField()),
                ("unterminated", models.BooleanField()),
                ("sha256", models.CharField(max_length=64)),
                ("key", models.TextField()),
                (
                    "log",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="segments",
                        to="ingest.log",
                    ),
                ),
            ],
            options={
                "constraints": [models.UniqueConstraint(fields=("log", "start"), name="one_segment_per_offset")],
            },
        ),
        migrations.AddIndex(
            model_name="log",
            index=models.Index(condition=models.Q(("rejected__gt", 0)), fields=["last_time"], name="logs_with_rejects"),
        ),
        migrations.AddIndex(
            model_name="vhostday",
            index=models.Index(
                condition=models.Q(("generation__gt", models.F("summarised"))), fields=["day"], name="stale_days"
            ),
        ),
    ]
