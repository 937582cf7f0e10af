import uuid

import django.db.models.deletion
from django.conf import settings
from django.db import migrations, models

import reports.models

VIEW = """
CREATE VIEW reporting.business_figures AS
SELECT v.name::text AS vhost, f.day, f.name AS figure, trim_scale(sum(f.value)) AS value, s.pages, s.visits
FROM reports_businessfigure f JOIN customers_vhost v ON v.id = f.vhost_id
    LEFT JOIN ingest_dailysummary s ON s.vhost_id = f.vhost_id AND s.day = f.day
GROUP BY v.name, f.day, f.name, s.pages, s.visits
"""


class Migration(migrations.Migration):
    dependencies = [
        ("customers", "0001_initial"),
        ("reports", "0003_nightly"),
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
        migrations.CreateModel(
            name="Upload",
            fields=[
                ("id", models.UUIDField(default=uuid.uuid4, editable=False, primary_key=True, serialize=False)),
                ("created", models.DateTimeField(auto_now_add=True)),
                ("name", models.TextField()),
                ("data", models.BinaryField()),
                (
                    "author",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="+", to=settings.AUTH_USER_MODEL
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="BusinessFigure",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("day", models.DateField()),
                ("name", models.TextField()),
                ("value", models.DecimalField(decimal_places=6, max_digits=24)),
                (
                    "vhost",
                    models.ForeignKey(
                        db_index=False, on_delete=reports.models.follow_hits, related_name="+", to="customers.vhost"
                    ),
                ),
            ],
            options={
                "indexes": [models.Index(fields=["vhost", "day", "name"], name="figures_by_day")],
            },
        ),
        migrations.RunSQL(VIEW, "DROP VIEW reporting.business_figures"),
    ]
