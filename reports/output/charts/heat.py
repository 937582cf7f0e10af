"""The hours of the week, as a heat map."""

import math
from dataclasses import dataclass

from django.utils.dates import WEEKDAYS_ABBR

from reports.engine.report import Row
from reports.output.charts.world import SHADES
from reports.wording import labels, units


@dataclass
class HeatCell:
    """One hour of the week in the heat map."""

    weekday: str
    hour: str
    text: str
    shade: int
    link: str = ""


def make_heat_map(rows: list[Row], measure: str) -> list[tuple[str, list[HeatCell]]]:
    """Lay out the rows of `hour_of_week` as each weekday's name and its 24 cells."""
    values = {row["key"]: row[measure] for row in rows}
    top = max([1, *values.values()])

    def make_cell(weekday: str, hour: str) -> HeatCell:
        key = f"{weekday}-{hour}"
        value = values.get(key, 0)
        text = f"{labels.label_key(key, 'hour_of_week')}: {units.amount(value, measure)}"
        return HeatCell(weekday, hour, text, math.ceil(SHADES * value / top))

    days = []
    for number, name in WEEKDAYS_ABBR.items():
        weekday = str(number + 1)  # Django counts from 0, and keys from 1
        days.append((str(name), [make_cell(weekday, f"{hour:02}") for hour in range(24)]))
    return days
