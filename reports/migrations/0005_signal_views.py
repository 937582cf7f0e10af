"""The views on timings and events. See docs/sql.md."""

from django.db import migrations

_ROWS = r"""
FROM ingest_dailylist l JOIN customers_vhost v ON v.id = l.vhost_id,
    string_to_table(rtrim(l.rows, E'\n'), E'\n') line, string_to_array(line, E'\t') field,
    string_to_array(field[1], chr(31)) key
"""
_PERCENTILES = ", ".join(f"min(ms) FILTER (WHERE 100 * reached >= {n} * total) AS p{n}" for n in (50, 75, 95, 99))
VIEWS = f"""
CREATE VIEW reporting.timing_buckets AS
SELECT v.name::text AS vhost, l.day, l.dimension::text, CASE WHEN cardinality(key) > 2 THEN key[1] END AS value,
    key[cardinality(key) - 1] AS measure, key[cardinality(key)]::float8 AS bucket,
    field[2]::bigint AS count, field[3]::float8 / 1000 AS total_ms
{_ROWS} WHERE starts_with(l.dimension, 'timings');

CREATE VIEW reporting.timings AS
SELECT vhost, day, dimension, value, measure, total::bigint AS count, sum(total_ms) / total AS mean, {_PERCENTILES}
FROM (
    SELECT *, total_ms / count AS ms, sum(count) OVER (histogram ORDER BY bucket) AS reached,
        sum(count) OVER histogram AS total
    FROM reporting.timing_buckets WINDOW histogram AS (PARTITION BY vhost, day, dimension, value, measure)
) buckets GROUP BY vhost, day, dimension, value, measure, total;

CREATE VIEW reporting.events AS
SELECT v.name::text AS vhost, l.day, l.dimension::text, key[1] AS value,
    CASE WHEN cardinality(key) > 2 THEN key[2] END AS value_2,
    nullif(nullif(key[cardinality(key)], '(none)'), '(other)') AS user_id, field[2]::bigint AS count
{_ROWS} WHERE starts_with(l.dimension, 'event_');
"""


class Migration(migrations.Migration):
    dependencies = [("reports", "0004_business_figures")]
    operations = [migrations.RunSQL([VIEWS], "DROP VIEW reporting.timings, reporting.timing_buckets, reporting.events")]
