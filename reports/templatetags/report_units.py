"""Template filters that write numbers as `reports.wording.units` does."""

from django import template

from reports.output.renderers import words
from reports.wording import units

register = template.Library()
register.filter(units.number)
register.filter(units.size)
register.filter(units.figure)
register.simple_tag(words.uses_db_ip)


@register.filter
def column_title(name: str) -> str:
    return str(units.COLUMNS[name].title)
