"""`reports.units`, for templates."""

from django import template

from reports import units
from reports.report import Row

register = template.Library()
register.filter(units.number)
register.filter(units.label)


@register.filter
def measure_title(measure: str) -> str:
    return str(units.MEASURE_TITLES[measure])


@register.filter
def amount_of(row: Row, measure: str) -> str:
    return units.amount(row[measure], measure)


@register.simple_tag
def share_of_top(row: Row, rows: list[Row], measure: str) -> str:
    return f"{100 * row[measure] / rows[0][measure]:.1f}%"
