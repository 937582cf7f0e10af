"""Who came back, from each day's sets of ids."""

from datetime import date

import polars as pl
from django.utils.translation import gettext_noop as _
from polars import col

from reports.engine.sections.kind import Kind, Material
from reports.engine.sources import ID_SETS
from reports.wording.units import COHORT_STEPS

_MONDAY = date(1969, 12, 29)
_AFTER = tuple(f"after_{n}" for n in range(1, COHORT_STEPS + 1))


def _retention(material: Material) -> pl.DataFrame:
    sources = [source for source in (material.source, (material.day_before() or (None,))[0]) if source]
    return returning(
        material, material.source.days, {kind: pl.concat(s.ids(kind) for s in sources) for kind in ID_SETS}
    )


def returning(material: Material, days: pl.DataFrame, sets: dict[str, pl.DataFrame]) -> pl.DataFrame:
    """For each `day`: how many ids each set has, and how many of them it had the day before."""
    stored = [material.stored, *(material.day_before() or ())[1:]]
    logged = pl.concat(source.days for source in stored).select(_period(1) + 1)
    rows = days.select(period=_period(1)).unique()
    for kind, ids in sets.items():
        sizes, pairs = _returns(ids, days=1, steps=1)
        again = pairs.select(col("period") + 1, col("count").alias(f"returning_{kind}"))
        rows = rows.join(sizes.rename({"count": kind}), "period", "left").join(again, "period", "left")
    known = col("period").is_in(logged.to_series().implode())  # of a day without any requests, nothing is
    return _keyed(rows.fill_null(0).with_columns(pl.when(known).then(col("^returning_.*$"))), 1, "%F")


def _cohorts(name: str, title: str, heading: str, days: int, key: str) -> Kind:
    def rows(material: Material) -> pl.DataFrame:
        sizes, pairs = _returns(material.source.ids("visitors"), days, COHORT_STEPS)
        end = min(material.last, max(material.stored.days["day"], default=material.last))
        table, last = sizes.rename({"count": "visitors"}), ((end - _MONDAY).days + 1) // days - 1  # the last whole one
        for step, column in enumerate(_AFTER, 1):
            table = table.join(pairs.filter(step=step).drop("step"), "period", "left")
            known = pl.when(col("period") + step <= last).then(col("count").fill_null(0))
            table = table.with_columns(known.alias(column)).drop("count")
        return _keyed(table, days, key)

    return Kind(
        name, title, rows, heading=heading, columns=("visitors", *_AFTER), order="", needs="address", totals=True
    )


def _returns(ids: pl.DataFrame, days: int, steps: int) -> tuple[pl.DataFrame, pl.DataFrame]:
    """The `count` of ids in each `period`, and of those that are there again a number of periods (`step`) later."""
    seen = ids.select("id", period=_period(days)).unique()
    again = seen.filter(col("id").is_duplicated()).sort("id", "period")
    pairs = pl.concat(
        again.with_columns(step=col("period").shift(-n) - col("period")).filter(
            col("id") == col("id").shift(-n), col("step") <= steps
        )
        for n in range(1, steps + 1)
    )
    return seen.group_by("period").len("count"), pairs.group_by("period", "step").len("count")


def _period(days: int) -> pl.Expr:
    return (col("day") - _MONDAY).dt.total_days() // days


def _keyed(rows: pl.DataFrame, days: int, pattern: str) -> pl.DataFrame:
    key = (pl.lit(_MONDAY) + pl.duration(days=col("period") * days)).dt.strftime(pattern)
    return rows.sort("period").select(key.alias("key"), pl.exclude("period").cast(pl.Int64))


KINDS = [
    Kind(
        "retention",
        _("Retention"),
        _retention,
        ("day",),
        columns=("visitors", "returning_visitors", "hosts", "returning_hosts"),
        order="",
        needs="address",
        totals=True,
    ),
    _cohorts("daily_cohorts", _("Visitors who came back in the following days"), _("Day"), 1, "%F"),
    _cohorts("weekly_cohorts", _("Visitors who came back in the following weeks"), _("Week"), 7, "%G-W%V"),
]
