"""The views for BI tools, which unpack the summaries into plain rows. See docs/sql.md and `ingest.packing`."""

from django.db import migrations

VIEWS = r"""
CREATE SCHEMA reporting;

CREATE VIEW reporting.vhosts AS
SELECT v.name::text AS vhost, c.name::text AS customer, nullif(v.time_zone, '') AS time_zone
FROM customers_vhost v LEFT JOIN customers_customer c ON c.id = v.customer_id;

CREATE VIEW reporting.daily_totals AS
SELECT v.name::text AS vhost, s.day, s.requests, s.bytes, s.pages, s.visits, s.bot_requests, s.visitors, s.hosts,
    s.bounces, s.visit_seconds
FROM ingest_dailysummary s JOIN customers_vhost v ON v.id = s.vhost_id;

CREATE VIEW reporting.daily_rows AS
SELECT v.name::text AS vhost, l.day, l.dimension::text, coalesce(key[1], '') AS value, key[2] AS value_2, key[3] AS value_3,
    field[2]::bigint AS requests, field[3]::bigint AS bytes, field[4]::bigint AS pages, field[5]::bigint AS visits,
    field[6]::bigint AS bot_requests, field[7]::bigint AS microseconds
FROM ingest_dailylist l JOIN customers_vhost v ON v.id = l.vhost_id,
    string_to_table(rtrim(l.rows, E'\n'), E'\n') line, string_to_array(line, E'\t') field,
    string_to_array(field[1], chr(31)) key
WHERE l.dimension NOT IN ('logged', 'cities') AND l.dimension !~ '^(timings|event_)';

CREATE VIEW reporting.places AS
SELECT v.name::text AS vhost, l.day, nullif(key[2], '') AS country, nullif(key[3], '') AS region,
    CASE WHEN key[1] NOT LIKE '(%'
        THEN left(key[1], length(key[1]) - length(concat(', ' || nullif(key[3], ''), ', ' || nullif(key[2], ''))))
    END AS city,
    nullif(key[4], '')::float8 AS latitude, nullif(key[5], '')::float8 AS longitude,
    field[2]::bigint AS requests, field[3]::bigint AS bytes, field[4]::bigint AS pages, field[5]::bigint AS visits,
    field[6]::bigint AS bot_requests
FROM ingest_dailylist l JOIN customers_vhost v ON v.id = l.vhost_id,
    string_to_table(rtrim(l.rows, E'\n'), E'\n') line, string_to_array(line, E'\t') field,
    string_to_array(field[1], chr(31)) key
WHERE l.dimension = 'cities';

CREATE VIEW reporting.retention AS
SELECT v.name::text AS vhost, s.day, s.visitors, {visitor} AS returning_visitors, s.hosts, {host} AS returning_hosts
FROM ingest_dailysummary s JOIN customers_vhost v ON v.id = s.vhost_id
    LEFT JOIN ingest_dailysummary earlier ON earlier.vhost_id = s.vhost_id AND earlier.day = s.day - 1;
"""
# Joining both days' ids copies them out of storage once. An id that stands twice is in both.
IN_BOTH = """CASE WHEN earlier.day IS NOT NULL THEN (
    SELECT count(*) - count(DISTINCT substring(ids FROM place FOR 8))
    FROM (SELECT s.{0}_ids || earlier.{0}_ids AS ids OFFSET 0) joined, generate_series(1, length(ids), 8) place
) END"""


class Migration(migrations.Migration):
    dependencies = [("reports", "0001_initial"), ("ingest", "0002_packed_storage")]
    operations = [
        migrations.RunSQL(
            [VIEWS.format(visitor=IN_BOTH.format("visitor"), host=IN_BOTH.format("host"))],
            "DROP SCHEMA reporting CASCADE",
        )
    ]
