import uuid

import django.contrib.postgres.fields
import django.core.validators
import django.db.models.deletion
from django.db import migrations, models

import customers.models.vhosts
import reports.models


class Migration(migrations.Migration):
    dependencies = [
        ("customers", "0001_initial"),
        ("reports", "0002_sql_views"),
    ]

    operations = [
        migrations.CreateModel(
            name="Edition",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("first", models.DateField()),
                ("last", models.DateField()),
                ("deadline", models.DateTimeField()),
                (
                    "state",
                    models.CharField(
                        choices=[("waiting", "Waiting"), ("making", "Making"), ("done", "Done")],
                        db_index=True,
                        default="waiting",
                        max_length=16,
                    ),
                ),
                ("token", models.UUIDField(default=uuid.uuid4)),
                (
                    "sent_to",
                    django.contrib.postgres.fields.ArrayField(base_field=models.TextField(), default=list, size=None),
                ),
                ("failures", models.PositiveSmallIntegerField(default=0)),
                ("retry", models.DateTimeField(null=True)),
                ("error", models.TextField(blank=True)),
            ],
        ),
        migrations.AddField(
            model_name="storedreport",
            name="gaps",
            field=models.JSONField(default=list),
        ),
        migrations.AddField(
            model_name="storedreport",
            name="made",
            field=models.DateTimeField(null=True),
        ),
        migrations.AddField(
            model_name="storedreport",
            name="vhost",
            field=models.ForeignKey(
                null=True, on_delete=reports.models.follow_merge, related_name="+", to="customers.vhost"
            ),
        ),
        migrations.AddField(
            model_name="storedreport",
            name="edition",
            field=models.ForeignKey(
                null=True, on_delete=django.db.models.deletion.SET_NULL, related_name="reports", to="reports.edition"
            ),
        ),
        migrations.CreateModel(
            name="Schedule",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("name", models.CharField(help_text="The subject of its mails.", max_length=100)),
                ("enabled", models.BooleanField(default=True)),
                (
                    "names",
                    django.contrib.postgres.fields.ArrayField(
                        base_field=models.TextField(), default=list, editable=False, size=None
                    ),
                ),
                (
                    "period",
                    models.CharField(
                        choices=[
                            ("yesterday", "Yesterday"),
                            ("last week", "Last Week"),
                            ("last month", "Last Month"),
                            ("last days", "Last N days"),
                        ],
                        default="yesterday",
                        max_length=16,
                    ),
                ),
                (
                    "days",
                    models.PositiveSmallIntegerField(
                        default=30,
                        validators=[
                            django.core.validators.MinValueValidator(1),
                            django.core.validators.MaxValueValidator(3660),
                        ],
                        verbose_name="N",
                    ),
                ),
                (
                    "frequency",
                    models.CharField(
                        choices=[
                            ("daily", "Daily"),
                            ("weekly", "Weekly, on Mondays"),
                            ("monthly", "Monthly, on the first"),
                        ],
                        default="daily",
                        max_length=16,
                    ),
                ),
                (
                    "hour",
                    models.PositiveSmallIntegerField(
                        default=7, validators=[django.core.validators.MaxValueValidator(23)]
                    ),
                ),
                (
                    "zone",
                    models.CharField(
                        blank=True,
                        choices=customers.models.vhosts.zone_choices,
                        help_text="Of that hour. Blank for TIME_ZONE.",
                        max_length=64,
                    ),
                ),
                (
                    "wait_hours",
                    models.FloatField(
                        default=12,
                        help_text="How long it waits for missing logs before it goes out, marked incomplete.",
                        validators=[
                            django.core.validators.MinValueValidator(0),
                            django.core.validators.MaxValueValidator(744),
                        ],
                        verbose_name="deadline in hours",
                    ),
                ),
                ("sections", models.TextField(blank=True, help_text="Separated by commas. Blank for the usual ones.")),
                ("filters", models.TextField(blank=True, help_text="One on each line, like country=DE.")),
                (
                    "limit",
                    models.PositiveIntegerField(
                        default=20,
                        validators=[django.core.validators.MinValueValidator(1)],
                        verbose_name="rows of each list",
                    ),
                ),
                (
                    "formats",
                    django.contrib.postgres.fields.ArrayField(base_field=models.CharField(max_length=32), size=None),
                ),
                (
                    "recipients",
                    django.contrib.postgres.fields.ArrayField(
                        base_field=models.EmailField(max_length=254),
                        blank=True,
                        default=list,
                        help_text="Separated by commas. None to only archive it.",
                        size=None,
                    ),
                ),
                ("planned_until", models.DateTimeField(auto_now_add=True)),
                (
                    "customer",
                    models.ForeignKey(
                        blank=True,
                        help_text="A vhost that leaves this customer leaves the schedule.",
                        null=True,
                        on_delete=django.db.models.deletion.CASCADE,
                        to="customers.customer",
                    ),
                ),
                (
                    "vhosts",
                    models.ManyToManyField(
                        blank=True, help_text="None for all of the customer's.", related_name="+", to="customers.vhost"
                    ),
                ),
            ],
        ),
        migrations.AddField(
            model_name="edition",
            name="schedule",
            field=models.ForeignKey(
                on_delete=django.db.models.deletion.CASCADE, related_name="editions", to="reports.schedule"
            ),
        ),
        migrations.AddConstraint(
            model_name="edition",
            constraint=models.UniqueConstraint(fields=("schedule", "first", "last"), name="one_edition_per_period"),
        ),
    ]
