from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("customers", "0008_named_tenures_and_whole_days"), ("ingest", "0028_kinds_of_run")]
    operations = [
        migrations.CreateModel(
            "MissedChange",
            [
                (
                    "pk",
                    models.CompositePrimaryKey(
                        "vhost_id", "day", blank=True, editable=False, primary_key=True, serialize=False
                    ),
                ),
                ("vhost", models.ForeignKey("customers.vhost", models.CASCADE, db_index=False, related_name="+")),
                ("day", models.DateField()),
                ("fits", models.CharField(blank=True, max_length=64)),
                ("generation", models.BigIntegerField()),
                ("changed", models.DateTimeField(null=True)),
            ],
        ),
    ]
