"""Have the files cleared away that an earlier version may have left half written.

That version wrote restored and scrubbed files under keys that followed from their rows, without noting them as
unlisted. No row lists such a key yet, and no later version writes under one.
"""

import hashlib
from typing import Any

from django.db import migrations


def name_after(*past: object) -> str:
    return hashlib.sha256(repr(past).encode()).hexdigest()[:32]


def detail_key(name: str) -> str:
    return f"detail/{name[:2]}/{name}.parquet"


def event_keys(name: str) -> str:
    return f"errors/{name[:2]}/{name}-*"


def unlist_unfinished_files(apps: Any, schema_editor: Any) -> None:
    DetailFile = apps.get_model("ingest", "DetailFile")
    EventFile = apps.get_model("ingest", "EventFile")
    Tombstone = apps.get_model("ingest", "Tombstone")
    Unlisted = apps.get_model("ingest", "Unlisted")

    patterns = set()
    for pk, restored in DetailFile.objects.filter(key="").values_list("pk", "restored"):
        patterns.add(detail_key(name_after(pk, restored)))

    if Tombstone.objects.exists():  # or nothing was ever scrubbed
        listed = {
            *DetailFile.objects.values_list("key", flat=True),
            *EventFile.objects.values_list("key", flat=True),
        }
        # A file may have been joined or pruned since its scrubbing was cut off.
        for key in listed | set(Unlisted.objects.values_list("pattern", flat=True)):
            if key.startswith("detail/"):
                patterns.add(detail_key(name_after(key)))
            elif key.startswith("errors/"):
                patterns.add(event_keys(name_after(key)))
        # Where the scrubbing was finished, its file is in use.
        patterns -= listed
        patterns -= {key.rpartition("-")[0] + "-*" for key in listed if key.startswith("errors/")}

    Unlisted.objects.bulk_create((Unlisted(pattern=pattern) for pattern in sorted(patterns)), batch_size=5000)


class Migration(migrations.Migration):
    dependencies = [("ingest", "0025_applied_names")]

    operations = [migrations.RunPython(unlist_unfinished_files, migrations.RunPython.noop)]
