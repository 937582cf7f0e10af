"""Keep each log's repeats in one row, in place of a list for each pair of logs."""

import struct
from collections import defaultdict
from typing import Any

import django.db.models.deletion
from django.db import migrations, models


def pack_repeats(apps: Any, schema_editor: Any) -> None:
    """The verdicts so far hold until their logs are compared again, and for ever where the detail is gone."""
    stretches: dict[int, list[list[int]]] = defaultdict(list)
    pairs = apps.get_model("ingest", "Overlap").objects.values_list("host", "host_repeats", "guest", "guest_repeats")
    for host, in_host, guest, in_guest in pairs.iterator():
        stretches[host] += in_host
        stretches[guest] += in_guest

    repeats = apps.get_model("ingest", "Repeats")
    for log, own in stretches.items():
        bounds: list[int] = []
        for first, last in sorted(own):
            start, end = (log << 32) + first, (log << 32) + last + 1
            if bounds and start <= bounds[-1]:
                bounds[-1] = max(bounds[-1], end)
            else:
                bounds += [start, end]
        if bounds:
            repeats.objects.create(log_id=log, spans=struct.pack(f"<{len(bounds)}Q", *bounds))


class Migration(migrations.Migration):
    dependencies = [("ingest", "0021_drop_server_days")]

    operations = [
        migrations.CreateModel(
            name="Repeats",
            fields=[
                (
                    "log",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE,
                        primary_key=True,
                        related_name="+",
                        serialize=False,
                        to="ingest.log",
                    ),
                ),
                ("spans", models.BinaryField()),
            ],
        ),
        migrations.RunPython(pack_repeats),
    ]
