from django.db import migrations


class Migration(migrations.Migration):
    dependencies = [
        ("ingest", "0020_scrub_again"),
    ]

    operations = [
        migrations.RemoveField(
            model_name="serverday",
            name="server",
        ),
        migrations.DeleteModel(
            name="EmptyLog",
        ),
        migrations.DeleteModel(
            name="ServerDay",
        ),
    ]
