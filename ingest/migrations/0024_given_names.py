from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("ingest", "0023_comparing_by_hits")]
    operations = [migrations.AddField("route", "given_at", models.DateTimeField(editable=False, null=True))]
