"""Earlier erasures left some raw bytes in the ledger. A worker takes them out when it scrubs their names again."""

from typing import Any

from django.db import migrations


def scrub_again(apps: Any, schema_editor: Any) -> None:
    apps.get_model("ingest", "Tombstone").objects.update(scrubbed=False)


class Migration(migrations.Migration):
    dependencies = [("ingest", "0019_unchecked_error_logs")]
    operations = [migrations.RunPython(scrub_again, migrations.RunPython.noop)]
