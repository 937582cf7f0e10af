"""The actions that apps and pages report. Lists have a row for each user, so users are distinct over any range."""

from dataclasses import replace

import polars as pl
from django.utils.translation import gettext_noop as _
from polars import col

from ingest.counting.dimensions import LISTINGS
from ingest.frames.special_keys import NONE, OTHER, SEPARATOR
from reports.engine.sections import retention
from reports.engine.sections.kind import Kind, Material
from reports.engine.sources import SectionData

_ACTIONS = LISTINGS["event_actions"]
_KNOWN = ~col("user").is_in([NONE, OTHER])


def _with_users(source: SectionData, name: str, *, by_day: bool = False) -> pl.DataFrame:
    pieces = col("key").str.split(SEPARATOR).list
    key = pieces.head(len(LISTINGS[name].by) - 1).list.join(SEPARATOR)
    return source.rows(name, by_day=by_day).with_columns(key=key, user=pieces.last())


def _kind(name: str, title: str, listing: str = "", key: pl.Expr | None = None, *, by_day: bool = False) -> Kind:
    stored = LISTINGS[listing or name]

    def rows(material: Material) -> pl.DataFrame:
        found = _with_users(material.source, stored.name, by_day=by_day)
        users, cut = col("user").filter(_KNOWN).n_unique().cast(pl.Int64), (col("user") == OTHER).any()
        groups = found.group_by(key=col("key") if key is None else key)
        return groups.agg(col("count").sum(), users=users, cut=cut).sort("key")

    parts = tuple(dimension.name for dimension in stored.by[:-1]) if key is None else ("day",) * by_day
    order = "count" * (key is None)
    return Kind(name, title, rows, parts, "", ("count", "users"), order, "event", listing=stored, by_day=by_day)


def _retention(material: Material) -> pl.DataFrame:
    before = (material.day_before() or (None,))[0]
    days = [_with_users(source, _ACTIONS.name, by_day=True) for source in (material.source, before) if source]
    users = pl.concat(days).filter(_KNOWN).select("day", id="user")
    return retention.returning(material, days[0], {"users": users}).with_columns(cut=OTHER in days[0]["user"])


KINDS = [
    replace(_kind("events", _("Events"), _ACTIONS.name, pl.lit("all")), heading=_("Events")),
    _kind("events_daily", _("Events by day"), _ACTIONS.name, col("day").dt.strftime("%F"), by_day=True),
    _kind("event_actions", _("Events by action")),
    _kind("event_platforms", _("Events by platform")),
    _kind("event_devices", _("Events by device")),
    _kind("event_values", _("Events by value")),
    _kind("event_countries", _("Events by country")),
    _kind("event_cities", _("Events by city")),
    replace(
        _kind("event_retention", _("Users from the day before"), _ACTIONS.name, col("day"), by_day=True),
        rows=_retention,
        columns=("users", "returning_users"),
    ),
]
