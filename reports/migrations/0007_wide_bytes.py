"""Make room for sums of bytes past 64 bits, and have those that wrapped worked out again."""

from django.db import migrations

# The roles of `daybook sqlrole` may read the new views by their default privileges.
WIDEN = r"""
DROP VIEW reporting.daily_totals, reporting.daily_rows, reporting.places;

ALTER TABLE ingest_dailysummary ALTER COLUMN bytes TYPE numeric(38, 0);

CREATE VIEW reporting.daily_totals AS
SELECT v.name::text AS vhost, s.day, s.requests, s.bytes, s.pages, s.visits, s.bot_requests, s.visitors, s.hosts,
    s.bounces, s.visit_seconds
FROM ingest_dailysummary s JOIN customers_vhost v ON v.id = s.vhost_id;

CREATE VIEW reporting.daily_rows AS
SELECT v.name::text AS vhost, l.day, l.dimension::text, coalesce(key[1], '') AS value, key[2] AS value_2, key[3] AS value_3,
    field[2]::bigint AS requests, field[3]::numeric AS bytes, field[4]::bigint AS pages, field[5]::bigint AS visits,
    field[6]::bigint AS bot_requests, field[7]::numeric AS microseconds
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
    field[2]::bigint AS requests, field[3]::numeric AS bytes, field[4]::bigint AS pages, field[5]::bigint AS visits,
    field[6]::bigint AS bot_requests
FROM ingest_dailylist l JOIN customers_vhost v ON v.id = l.vhost_id,
    string_to_table(rtrim(l.rows, E'\n'), E'\n') line, string_to_array(line, E'\t') field,
    string_to_array(field[1], chr(31)) key
WHERE l.dimension = 'cities';
"""
# A sum that wrapped may be any number of 64 bits, and nearly all of those are negative or have 16 digits or more.
# It takes over 9,000 lines to wrap.
MEND = r"""
UPDATE ingest_vhostday SET generation = generation + 1 WHERE (vhost_id, day) IN (
    SELECT vhost_id, day FROM ingest_dailysummary WHERE requests > 9000 AND (bytes < 0 OR bytes >= 1e15)
    UNION
    SELECT vhost_id, day FROM ingest_dailylist WHERE dimension = 'excluded' AND rows ~ '\t[0-9]{4,}\t(-|[0-9]{16})'
);

WITH wrapped AS (
    SELECT vhost_id, date_trunc('month', day::timestamp)::date AS month FROM ingest_dailysummary
    GROUP BY 1, 2 HAVING sum(abs(bytes)) > 9e18
)
DELETE FROM ingest_monthlylist WHERE (vhost_id, day) IN (SELECT * FROM wrapped);
"""


class Migration(migrations.Migration):
    dependencies = [("reports", "0006_extranet"), ("ingest", "0016_wide_bytes")]
    operations = [migrations.RunSQL([WIDEN, MEND], migrations.RunSQL.noop)]
