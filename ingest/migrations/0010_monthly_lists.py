from django.db import migrations, models

COMPRESSION = """
DO $$ BEGIN
    ALTER TABLE ingest_monthlylist ALTER rows SET COMPRESSION lz4;
EXCEPTION WHEN feature_not_supported THEN NULL;
END $$;
"""


class Migration(migrations.Migration):
    dependencies = [("ingest", "0009_detail_variety")]
    operations = [
        migrations.CreateModel(
            name="MonthlyList",
            fields=[
                ("pk", models.CompositePrimaryKey("vhost_id", "day", "dimension", serialize=False)),
                ("vhost", models.ForeignKey("customers.vhost", models.CASCADE, db_index=False, related_name="+")),
                ("day", models.DateField()),
                ("days", models.SmallIntegerField()),
                ("dimension", models.CharField(max_length=32)),
                ("rows", models.TextField()),
            ],
        ),
        migrations.RunSQL([COMPRESSION], migrations.RunSQL.noop),
        migrations.AddField(model_name="vhostday", name="merged", field=models.BigIntegerField(db_default=0)),
        migrations.AddIndex(
            model_name="vhostday",
            index=models.Index(
                condition=models.Q(summarised__gt=models.F("merged")), fields=["day"], name="unmerged_days"
            ),
        ),
    ]
