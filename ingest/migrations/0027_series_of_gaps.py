import django.db.models.deletion
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("customers", "0007_earlier_tenures"),
        ("ingest", "0026_unlist_unfinished_files"),
    ]

    operations = [
        migrations.AddField(
            model_name="explanation",
            name="series",
            field=models.TextField(blank=True, default="", db_default=""),
        ),
        migrations.AddField(
            model_name="gap",
            name="has_siblings",
            field=models.BooleanField(default=False),
        ),
        migrations.AddField(
            model_name="gap",
            name="series",
            field=models.TextField(blank=True, default="", db_default=""),
        ),
        migrations.AlterField(
            model_name="explanation",
            name="vhost",
            field=models.ForeignKey(
                null=True, on_delete=django.db.models.deletion.SET_NULL, related_name="+", to="customers.vhost"
            ),
        ),
    ]
