"""A day's bytes may need more than 64 bits. The app `reports` alters the column, as its views stand on it."""

from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("ingest", "0015_resent_batches_and_read_errors")]
    operations = [
        migrations.SeparateDatabaseAndState(
            state_operations=[
                migrations.AlterField("dailysummary", "bytes", models.DecimalField(decimal_places=0, max_digits=38))
            ]
        )
    ]
