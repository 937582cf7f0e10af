"""The map: countries shaded by a measure, and a dot for each of the largest cities.

Its outlines are Natural Earth's, by way of scripts/make-world-map.
"""

import json
import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from reports.engine.report import Row
from reports.wording import labels, units

SHADES = 5
MOST_CITIES = 60


@dataclass
class Spot:
    text: str
    link: str
    outline: str = ""
    shade: int = 0
    x: int = 0
    y: int = 0
    radius: int = 0


@dataclass
class World:
    countries: list[Spot]
    cities: list[Spot]


def world(
    countries: list[Row], cities: list[Row], measure: str, link: Callable[[str, str], str] = lambda name, key: ""
) -> World:
    def spot(name: str, key: str, value: int) -> Spot:
        return Spot(f"{labels.of_key(key, name)}: {units.amount(value, measure)}", link(name, key) if value else "")

    values = {row["key"]: row[measure] for row in countries if row["key"] in _outlines()}
    lands, top = [], max(values.values(), default=0)
    for code, outline in _outlines().items():
        lands.append(land := spot("country", code, values.get(code, 0)))
        land.outline, land.shade = outline, shade(values.get(code, 0), top)
    placed = [row for row in cities if row["latitude"] is not None and row[measure]][:MOST_CITIES]
    dots, top = [], max((row[measure] for row in placed), default=0)
    for row in placed:
        dots.append(dot := spot("city", row["key"], row[measure]))
        dot.x, dot.y = round(row["longitude"] * 10), round(row["latitude"] * -10)
        dot.radius = round(8 + 20 * math.sqrt(row[measure] / top))
    return World(lands, dots)


def shade(value: float, top: float) -> int:
    """From 0, for nothing at all, to SHADES. By the square root, as a few rows have most of the traffic."""
    return math.ceil(SHADES * math.sqrt(value / top)) if value else 0


@cache
def _outlines() -> dict[str, str]:
    return dict(json.loads(Path(__file__).with_name("world.json").read_text()))
