"""The hours of the week, as a heat map."""

import math
from dataclasses import dataclass

from django.utils.dates import WEEKDAYS_ABBR

from reports.engine.report import Row
from reports.output.charts.world import SHADES
from reports.wording import labels, units


@dataclass
class Cell:
    weekday: str
    hour: str
    text: str
    shade: int
    link: str = ""


def heat(rows: list[Row], measure: str) -> list[tuple[str, list[Cell]]]:
    """Each weekday's name and its 24 cells."""
    values = {row["key"]: row[measure] for row in rows}
    top = max([1, *values.values()])

    def cell(weekday: str, hour: str) -> Cell:
        value = values.get(key := f"{weekday}-{hour}", 0)
        text = f"{labels.of_key(key, 'hour_of_week')}: {units.amount(value, measure)}"
        return Cell(weekday, hour, text, math.ceil(SHADES * value / top))

    return [
        (str(name), [cell(str(number + 1), f"{hour:02}") for hour in range(24)])
        for number, name in WEEKDAYS_ABBR.items()
    ]
