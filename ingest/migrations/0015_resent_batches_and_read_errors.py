from typing import Any

from django.db import migrations, models


def read_again_after_read_errors(apps: Any, schema_editor: Any) -> None:
    """These files were taken for damaged, though the system had merely failed to deliver them."""
    apps.get_model("ingest", "SeenFile").objects.filter(message__startswith="it is damaged ([Errno").update(stamp="")


class Migration(migrations.Migration):
    dependencies = [("ingest", "0014_cuts_of_stored_days")]

    operations = [
        migrations.AddField(model_name="receipt", name="size", field=models.IntegerField(default=0)),
        migrations.RunPython(read_again_after_read_errors, migrations.RunPython.noop),
    ]
