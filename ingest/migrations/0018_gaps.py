import datetime
from typing import Any

import django.contrib.postgres.fields
import django.db.models.deletion
import django.db.models.functions.comparison
from django.db import migrations, models


def keep_what_is_known(apps: Any, schema_editor: Any) -> None:
    """Gaps are worked out anew by the next check. Empty logs and staff's notes can't be, so they are carried over."""
    Origin, QuietSpell, Explanation = (
        apps.get_model("ingest", name) for name in ("Origin", "QuietSpell", "Explanation")
    )
    for server in apps.get_model("ingest", "Server").objects.all():
        origin = Origin.objects.create(server=server)
        QuietSpell.objects.bulk_create(
            QuietSpell(origin=origin, start=log.opened, end=min(log.seen, log.opened + datetime.timedelta(1)))
            for log in server.empty_logs.all()
        )
        accepted: list[Any] = []
        for day in server.days.exclude(note="").exclude(lacks_from=None).order_by("day"):
            if accepted and (accepted[-1].end, accepted[-1].note) == (day.lacks_from, day.note):
                accepted[-1].end = day.lacks_until
            else:
                accepted.append(Explanation(origin=origin, start=day.lacks_from, end=day.lacks_until, note=day.note))
        Explanation.objects.bulk_create(accepted)
    # Postgres creates no index on a table whose constraints are still to be checked.
    schema_editor.execute("SET CONSTRAINTS ALL IMMEDIATE")


class Migration(migrations.Migration):
    dependencies = [
        ("customers", "0005_ended_for_good"),
        ("ingest", "0017_encrypted_secrets"),
    ]

    operations = [
        migrations.CreateModel(
            name="LogDays",
            fields=[
                (
                    "log",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE,
                        primary_key=True,
                        related_name="+",
                        serialize=False,
                        to="ingest.log",
                    ),
                ),
                ("days", models.JSONField()),
                ("covers_until", models.DateTimeField()),
            ],
        ),
        migrations.CreateModel(
            name="Origin",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("first_line", models.DateTimeField(null=True)),
                ("last_line", models.DateTimeField(null=True)),
                ("began_steadily", models.BooleanField(default=False)),
                (
                    "source_ids",
                    django.contrib.postgres.fields.ArrayField(
                        base_field=models.BigIntegerField(), default=list, size=None
                    ),
                ),
                ("logs_judged", models.IntegerField(default=0)),
                ("judged", models.DateTimeField(null=True)),
                (
                    "changed_from",
                    models.DateTimeField(default=datetime.datetime(1900, 1, 1, 0, 0, tzinfo=datetime.UTC), null=True),
                ),
                ("revision", models.BigIntegerField(default=0)),
                (
                    "loads",
                    django.contrib.postgres.fields.ArrayField(base_field=models.TextField(), default=list, size=None),
                ),
                ("logs_noticed", models.DateTimeField(null=True)),
                (
                    "server",
                    models.OneToOneField(
                        null=True,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="origin",
                        to="ingest.server",
                    ),
                ),
                (
                    "source",
                    models.OneToOneField(
                        null=True, on_delete=django.db.models.deletion.CASCADE, related_name="+", to="ingest.source"
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Gap",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("start", models.DateTimeField()),
                ("end", models.DateTimeField(null=True)),
                ("last_line", models.DateTimeField(null=True)),
                ("graze", models.DurationField()),
                (
                    "route_ids",
                    django.contrib.postgres.fields.ArrayField(
                        base_field=models.BigIntegerField(), default=list, size=None
                    ),
                ),
                ("awaited", models.BooleanField(default=True)),
                ("note", models.CharField(blank=True, max_length=200)),
                ("out_of_service", models.BooleanField(default=False)),
                (
                    "vhost",
                    models.ForeignKey(
                        null=True, on_delete=django.db.models.deletion.CASCADE, related_name="+", to="customers.vhost"
                    ),
                ),
                (
                    "origin",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="gaps", to="ingest.origin"
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Explanation",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("start", models.DateTimeField()),
                ("end", models.DateTimeField()),
                ("ongoing", models.BooleanField(default=False)),
                ("note", models.CharField(blank=True, max_length=200)),
                ("out_of_service", models.BooleanField(default=False)),
                (
                    "vhost",
                    models.ForeignKey(
                        null=True, on_delete=django.db.models.deletion.CASCADE, related_name="+", to="customers.vhost"
                    ),
                ),
                (
                    "origin",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="explanations", to="ingest.origin"
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="QuietSpell",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("vhost", models.CharField(blank=True, max_length=255)),
                ("watched", models.BooleanField(default=False)),
                ("start", models.DateTimeField()),
                ("end", models.DateTimeField()),
                (
                    "origin",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="quiet_spells",
                        to="ingest.origin",
                    ),
                ),
            ],
        ),
        migrations.AddConstraint(
            model_name="origin",
            constraint=models.UniqueConstraint(
                django.db.models.functions.comparison.Coalesce("server", 0),
                django.db.models.functions.comparison.Coalesce("source", 0),
                name="one_origin",
            ),
        ),
        migrations.AddIndex(
            model_name="quietspell",
            index=models.Index(fields=["origin", "end"], name="quiet_spells_by_end"),
        ),
        migrations.AddConstraint(
            model_name="quietspell",
            constraint=models.UniqueConstraint(fields=("origin", "vhost", "watched", "start"), name="one_quiet_spell"),
        ),
        migrations.RunPython(keep_what_is_known, migrations.RunPython.noop),
    ]
