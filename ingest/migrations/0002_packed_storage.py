"""Postgres' default compression is slower than the summariser, and random ids don't compress at all."""

from django.db import migrations

STORAGE = """
ALTER TABLE ingest_dailysummary ALTER visitor_ids SET STORAGE EXTERNAL, ALTER host_ids SET STORAGE EXTERNAL;
DO $$ BEGIN
    ALTER TABLE ingest_dailylist ALTER rows SET COMPRESSION lz4;
EXCEPTION WHEN feature_not_supported THEN NULL;
END $$;
"""


class Migration(migrations.Migration):
    dependencies = [("ingest", "0001_initial")]
    operations = [migrations.RunSQL([STORAGE], migrations.RunSQL.noop)]
