import django.db.models.deletion
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("customers", "0004_ended_logins"),
        ("ingest", "0012_sealed_days_and_erased_spans"),
    ]

    operations = [
        migrations.CreateModel(
            name="ZoneRules",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("name", models.CharField(max_length=64)),
                ("content", models.BinaryField()),
            ],
        ),
        migrations.AddField(
            model_name="installation",
            name="time_zone",
            field=models.CharField(blank=True, db_default="", max_length=64),
        ),
        migrations.AddField(
            model_name="vhostday",
            name="only_zone_missed",
            field=models.BooleanField(db_default=False),
        ),
        migrations.CreateModel(
            name="PinnedStart",
            fields=[
                (
                    "pk",
                    models.CompositePrimaryKey(
                        "vhost_id", "day", blank=True, editable=False, primary_key=True, serialize=False
                    ),
                ),
                ("day", models.DateField()),
                ("start", models.DateTimeField()),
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
            name="Cut",
            fields=[
                (
                    "vhost",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE,
                        primary_key=True,
                        related_name="cut",
                        serialize=False,
                        to="customers.vhost",
                    ),
                ),
                (
                    "rules",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT, related_name="+", to="ingest.zonerules"
                    ),
                ),
            ],
        ),
    ]
