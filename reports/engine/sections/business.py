"""The sections of business figures, with their ratios to the traffic."""

import polars as pl
from django.db import connection
from django.db.models import Sum
from django.utils.translation import gettext_noop as _

from reports.engine.sections.kind import Kind, Material
from reports.models import BusinessFigure

GROUP = _("Business")
_COLUMNS = {
    "period": pl.String,
    "figure": pl.String,
    "value": pl.Float64,
    **dict.fromkeys(["days", "days_without_traffic", "pages", "visits"], pl.Int64),
    **dict.fromkeys(["per_1000_pages", "per_1000_visits"], pl.Float64),
}
_OF_TRAFFIC = ("pages", "visits", "per_1000_pages", "per_1000_visits")
# Postgres adds decimals exactly. Both sides of a ratio come from the vhost-days that have the figure and have logs.
_ROWS = """
SELECT left(to_char(f.day, 'YYYY-MM-DD'), %s), f.name, sum(f.value)::float8,
    count(DISTINCT f.day), count(DISTINCT f.day) FILTER (WHERE s.day IS NULL), sum(s.pages)::int8, sum(s.visits)::int8,
    round(1000 * sum(f.value) FILTER (WHERE s.day IS NOT NULL) / nullif(sum(s.pages), 0), 6)::float8,
    round(1000 * sum(f.value) FILTER (WHERE s.day IS NOT NULL) / nullif(sum(s.visits), 0), 6)::float8
FROM ({}) AS f(vhost_id, day, name, value) LEFT JOIN ingest_dailysummary s USING (vhost_id, day)
GROUP BY 1, 2
"""


def _make_kind(name: str, title: str, heading: str, period_length: int) -> Kind:
    """Declare a section that adds up the figures by period.

    A period is named by the first `period_length` characters of its days, like 2026-03. With 0, it is the whole range.
    """

    def rows(material: Material) -> pl.DataFrame:
        days = BusinessFigure.objects.filter(material.vhost_days).values_list("vhost", "day", "name")
        inner, parameters = days.annotate(total=Sum("value")).query.sql_with_params()
        with connection.cursor() as cursor:
            cursor.execute(_ROWS.format(inner), [period_length, *parameters])
            found = pl.DataFrame(cursor.fetchall(), schema=_COLUMNS, orient="row").sort("period", "figure")
        if material.source is not material.stored:  # the traffic is filtered, but the figures can't be
            found = found.with_columns(pl.lit(None, _COLUMNS[column]).alias(column) for column in _OF_TRAFFIC)
        if not period_length:
            return found.drop("period").rename({"figure": "key"})
        return found.select(pl.format("{} | {}", "period", "figure").alias("key"), pl.all())

    columns = ["value", "days", "per_1000_pages", "per_1000_visits"]
    if name == "business_daily":
        columns.remove("days")
    return Kind(
        name,
        title,
        rows,
        heading=heading,
        columns=tuple(columns),
        order="",
        confidential=True,
        filtered_note=_("Business figures belong to a whole site and can't be filtered, so their ratios are left out."),
    )


KINDS = [
    _make_kind("business", _("Business figures"), _("Figure"), 0),
    _make_kind("business_daily", _("Business figures by day"), _("Day and figure"), 10),
    _make_kind("business_monthly", _("Business figures by month"), _("Month and figure"), 7),
    _make_kind("business_yearly", _("Business figures by year"), _("Year and figure"), 4),
]
