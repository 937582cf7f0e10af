"""The sections by time, and a report's totals."""

from datetime import date
from functools import partial

import polars as pl
from django.utils.translation import gettext_noop as _
from polars import col

from ingest.counting.dimensions import LISTINGS
from ingest.counting.summariser import TOTALS
from reports.engine.sections.kind import PLAIN, Kind, Material
from reports.engine.sources import ID_SETS, SectionData

MOST_KEYS, MOST_DAYS = 110_000, 36_600  # on an axis
_DAY, _HOURS, _MINUTES = col("day").dt, LISTINGS["hour_of_day"], LISTINGS["five_minutes_of_day"]
_QUARTER_HOUR = col("key").str.head(3) + (col("key").str.tail(2).cast(pl.Int8) // 15 * 15).cast(pl.String).str.zfill(2)


def totals_by(source: SectionData, key: pl.Expr) -> pl.DataFrame:
    """Visitors and hosts are counted once in each group of days."""
    days = source.days.with_columns(key=key)
    groups = days.group_by("key").agg(col(*TOTALS, *ID_SETS).sum())
    if groups.height < days.height:
        numbers = days.unique("day").join(groups.select("key").with_row_index(), on="key")
        for kind in ID_SETS:
            ids = source.ids(kind)
            group = col("day").replace_strict(numbers["day"], numbers["index"], return_dtype=pl.UInt32)
            counts = {0: ids["id"].n_unique()}
            if groups.height > 1:
                counts = dict(ids.group_by(group).agg(col("id").n_unique()).iter_rows())
            groups = groups.with_columns(pl.Series(kind, [counts.get(n, 0) for n in range(groups.height)]))
    per_visit = pl.when(col("visits") > 0).then(1 / col("visits"))
    return groups.sort("key").with_columns(
        bounce_rate=(100 * col("bounces") * per_visit).round(2),
        mean_visit_seconds=(col("visit_seconds") * per_visit).round(2),
    )


def _calendar(name: str, title: str, heading: str, key: pl.Expr, part: str = "") -> Kind:
    def rows(material: Material) -> pl.DataFrame:
        return totals_by(material.source, key)

    columns, axis = (*PLAIN, "visitors"), partial(_axis, key, [""], name != "weekday")
    return Kind(name, title, rows, (part,) * bool(part), heading, columns, order="", axis=axis, totals=True)


def _clock(name: str, title: str, heading: str, key: pl.Expr, *, minutes: bool = True, by_day: bool = True) -> Kind:
    listing = _MINUTES if minutes else _HOURS

    def rows(material: Material) -> pl.DataFrame:
        found = material.source.rows(listing.name, by_day=by_day)
        return found.with_columns(key=key).drop("day", strict=False).group_by("key").sum().sort("key")

    times = [f"{h:02}:{m:02}" for h in range(24) for m in range(0, 60, 5)] if minutes else _HOURS.by[0].choices
    axis = partial(_axis, key, list(times), by_day and name != "hour_of_week")
    parts = ("hour",) if name == _HOURS.name else ()
    return Kind(name, title, rows, parts, heading, order="", axis=axis, listing=listing, by_day=by_day)


def _axis(key: pl.Expr, times: list[str], dated: bool, first: date, last: date) -> list[str]:
    if not dated:
        first, last = date(2001, 1, 1), date(2001, 1, 7)  # any week
    if (last - first).days * len(times) > MOST_KEYS or (last - first).days > MOST_DAYS:
        return []
    every = pl.DataFrame({"day": pl.date_range(first, last, eager=True)}).join(
        pl.DataFrame({"key": times}), how="cross"
    )
    return every.select(key).to_series().unique().sort().to_list()


_dated = partial(pl.format, "{} {}", col("day"))
KINDS = [
    _calendar("yearly", _("Years"), _("Year"), _DAY.strftime("%Y")),
    _calendar("quarterly", _("Quarters"), _("Quarter"), pl.format("{}-Q{}", _DAY.year(), _DAY.quarter())),
    _calendar("monthly", _("Months"), _("Month"), _DAY.strftime("%Y-%m"), "month"),
    _calendar("weekly", _("Weeks"), _("Week"), _DAY.strftime("%G-W%V")),
    _calendar("daily", _("Days"), _("Day"), _DAY.strftime("%F"), "day"),
    _clock("hourly", _("Hours"), _("Hour"), _dated(col("key") + ":00"), minutes=False),
    _clock("quarter_hourly", _("Quarter-hours"), _("Time"), _dated(_QUARTER_HOUR)),
    _clock("five_minutes", _("Five minutes"), _("Time"), _dated(col("key"))),
    _calendar("weekday", _("Days of the week"), _("Weekday"), _DAY.strftime("%u"), "weekday"),
    _clock("hour_of_week", _("Hours of the week"), _("Hour"), _DAY.strftime("%u-") + col("key"), minutes=False),
    _clock(_HOURS.name, _HOURS.title, _("Hour"), col("key"), minutes=False, by_day=False),
    _clock("quarter_hour_of_day", _("Quarter-hours of the day"), _("Time"), _QUARTER_HOUR, by_day=False),
    _clock(_MINUTES.name, _MINUTES.title, _("Time"), col("key"), by_day=False),
]
