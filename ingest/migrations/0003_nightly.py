import django.contrib.postgres.fields
import django.core.validators
import django.db.models.deletion
import django.utils.timezone
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("customers", "0001_initial"),
        ("ingest", "0002_packed_storage"),
    ]

    operations = [
        migrations.CreateModel(
            name="EmptyLog",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("opened", models.DateTimeField()),
                ("seen", models.DateTimeField(auto_now=True)),
            ],
        ),
        migrations.CreateModel(
            name="RawPiece",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("day", models.DateField()),
                ("key", models.TextField(db_index=True)),
                ("start", models.BigIntegerField()),
                ("size", models.BigIntegerField()),
            ],
        ),
        migrations.CreateModel(
            name="Run",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("subject", models.TextField()),
                (
                    "steps",
                    django.contrib.postgres.fields.ArrayField(
                        base_field=models.CharField(max_length=16), default=list, size=None
                    ),
                ),
                ("first", models.DateField(null=True)),
                ("last", models.DateField(null=True)),
                (
                    "state",
                    models.CharField(
                        choices=[
                            ("waiting", "Waiting"),
                            ("running", "Running"),
                            ("done", "Done"),
                            ("failed", "Failed"),
                        ],
                        db_index=True,
                        default="waiting",
                        max_length=16,
                    ),
                ),
                ("attempts", models.PositiveSmallIntegerField(default=0)),
                ("doing", models.CharField(blank=True, max_length=16)),
                ("percent", models.PositiveSmallIntegerField(default=0)),
                ("counts", models.JSONField(default=dict)),
                ("error", models.TextField(blank=True)),
                ("started", models.DateTimeField(db_index=True, default=django.utils.timezone.now)),
                ("ended", models.DateTimeField(null=True)),
            ],
            options={
                "ordering": ["-pk"],
            },
        ),
        migrations.CreateModel(
            name="ServerDay",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("day", models.DateField()),
                (
                    "state",
                    models.CharField(
                        choices=[("complete", "Complete"), ("partial", "Partial"), ("missing", "Missing")],
                        max_length=16,
                    ),
                ),
                ("lacks_from", models.DateTimeField(null=True)),
                ("lacks_until", models.DateTimeField(null=True)),
                (
                    "route_ids",
                    django.contrib.postgres.fields.ArrayField(
                        base_field=models.BigIntegerField(), default=list, size=None
                    ),
                ),
                ("note", models.CharField(blank=True, max_length=200)),
            ],
        ),
        migrations.CreateModel(
            name="ServicePeriod",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("start", models.DateTimeField(blank=True, help_text="Blank for its first line.", null=True)),
                (
                    "end",
                    models.DateTimeField(
                        blank=True, help_text="When it was retired. Blank while it serves.", null=True
                    ),
                ),
            ],
            options={
                "verbose_name": "period in service",
                "verbose_name_plural": "periods in service",
            },
        ),
        migrations.CreateModel(
            name="Source",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("name", models.CharField(max_length=100, unique=True)),
                ("enabled", models.BooleanField(default=True)),
                (
                    "location",
                    models.CharField(
                        help_text="A folder such as /srv/logs, sftp://host:22/var/log, or s3://bucket/prefix.",
                        max_length=500,
                    ),
                ),
                (
                    "pattern",
                    models.CharField(
                        default="**",
                        help_text="The files below it, such as {server}/access.log*. It may hold {server} and {vhost}.",
                        max_length=500,
                    ),
                ),
                ("is_regex", models.BooleanField(default=False, verbose_name="the pattern is a regular expression")),
                ("server", models.CharField(blank=True, help_text="If the pattern has no {server}.", max_length=100)),
                ("vhost", models.CharField(blank=True, help_text="For the lines that name none.", max_length=253)),
                ("format", models.TextField(blank=True, help_text="Blank to recognise it in each file.")),
                (
                    "zone",
                    models.CharField(
                        blank=True, help_text="Of times without an offset, such as Europe/Berlin.", max_length=64
                    ),
                ),
                (
                    "minutes",
                    models.FloatField(
                        default=15,
                        validators=[django.core.validators.MinValueValidator(0.01)],
                        verbose_name="interval in minutes",
                    ),
                ),
                ("user", models.CharField(blank=True, max_length=200, verbose_name="user or access key")),
                ("secret", models.TextField(blank=True, verbose_name="password, private key or secret key")),
                (
                    "host_key",
                    models.TextField(
                        blank=True, help_text="For SFTP: the host's public key, as `ssh-keyscan` prints it."
                    ),
                ),
                (
                    "endpoint",
                    models.CharField(blank=True, help_text="For S3 that isn't Amazon's: its address.", max_length=500),
                ),
                ("region", models.CharField(blank=True, help_text="For S3.", max_length=64)),
                (
                    "due",
                    models.DateTimeField(
                        default=django.utils.timezone.now, editable=False, verbose_name="next collection"
                    ),
                ),
                ("collected", models.DateTimeField(editable=False, null=True, verbose_name="last collected")),
                ("failures", models.PositiveIntegerField(default=0, editable=False, verbose_name="failures in a row")),
                ("error", models.TextField(blank=True, editable=False)),
            ],
            options={
                "ordering": ["name"],
            },
        ),
        migrations.AlterModelOptions(
            name="server",
            options={"ordering": ["name"]},
        ),
        migrations.AddField(
            model_name="detailfile",
            name="restored",
            field=models.DateTimeField(null=True),
        ),
        migrations.AddField(
            model_name="detailfile",
            name="spans",
            field=models.JSONField(null=True),
        ),
        migrations.AddField(
            model_name="installation",
            name="copied_to",
            field=models.CharField(blank=True, max_length=64),
        ),
        migrations.AddField(
            model_name="log",
            name="covers_from",
            field=models.DateTimeField(null=True),
        ),
        migrations.AddField(
            model_name="log",
            name="covers_until",
            field=models.DateTimeField(null=True),
        ),
        migrations.AddField(
            model_name="log",
            name="pruned_until",
            field=models.DateTimeField(null=True),
        ),
        migrations.AddField(
            model_name="segment",
            name="copied",
            field=models.BooleanField(db_default=False),
        ),
        migrations.AddField(
            model_name="segment",
            name="verified",
            field=models.BooleanField(db_default=False),
        ),
        migrations.AddField(
            model_name="server",
            name="checked",
            field=models.DateTimeField(editable=False, null=True),
        ),
        migrations.AddField(
            model_name="server",
            name="labels",
            field=models.JSONField(blank=True, default=dict, help_text='Such as {"datacenter": "US"}.'),
        ),
        migrations.AddField(
            model_name="vhostday",
            name="changed",
            field=models.DateTimeField(db_index=True, null=True),
        ),
        migrations.AddField(
            model_name="vhostday",
            name="frozen",
            field=models.BooleanField(db_default=False),
        ),
        migrations.AddField(
            model_name="vhostday",
            name="split",
            field=models.BigIntegerField(db_default=0),
        ),
        migrations.AddIndex(
            model_name="segment",
            index=models.Index(condition=models.Q(("verified", False)), fields=["id"], name="segments_not_verified"),
        ),
        migrations.AddIndex(
            model_name="segment",
            index=models.Index(condition=models.Q(("copied", False)), fields=["id"], name="segments_not_copied"),
        ),
        migrations.AddField(
            model_name="emptylog",
            name="server",
            field=models.ForeignKey(
                on_delete=django.db.models.deletion.CASCADE, related_name="empty_logs", to="ingest.server"
            ),
        ),
        migrations.AddField(
            model_name="rawpiece",
            name="vhost",
            field=models.ForeignKey(
                db_index=False, on_delete=django.db.models.deletion.CASCADE, related_name="+", to="customers.vhost"
            ),
        ),
        migrations.AddField(
            model_name="serverday",
            name="server",
            field=models.ForeignKey(
                db_index=False, on_delete=django.db.models.deletion.CASCADE, related_name="days", to="ingest.server"
            ),
        ),
        migrations.AddField(
            model_name="serviceperiod",
            name="server",
            field=models.ForeignKey(
                on_delete=django.db.models.deletion.CASCADE, related_name="periods", to="ingest.server"
            ),
        ),
        migrations.AddField(
            model_name="run",
            name="source",
            field=models.ForeignKey(
                null=True, on_delete=django.db.models.deletion.SET_NULL, related_name="+", to="ingest.source"
            ),
        ),
        migrations.AddConstraint(
            model_name="emptylog",
            constraint=models.UniqueConstraint(fields=("server", "opened"), name="one_empty_log"),
        ),
        migrations.AddIndex(
            model_name="rawpiece",
            index=models.Index(fields=["vhost", "day"], name="pieces_by_day"),
        ),
        migrations.AddIndex(
            model_name="serverday",
            index=models.Index(
                condition=models.Q(("state", "complete"), _negated=True), fields=["day"], name="gaps_by_day"
            ),
        ),
        migrations.AddConstraint(
            model_name="serverday",
            constraint=models.UniqueConstraint(fields=("server", "day"), name="one_day_per_server"),
        ),
    ]
