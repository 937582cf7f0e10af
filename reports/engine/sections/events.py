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
_HAS_USER = ~col("user").is_in([NONE, OTHER])


def _read_with_users(source: SectionData, name: str, *, by_day: bool = False) -> pl.DataFrame:
    """Read a list of events, and move the last part of each key into the column `user`."""
    pieces = col("key").str.split(SEPARATOR).list
    key = pieces.head(len(LISTINGS[name].by) - 1).list.join(SEPARATOR)
    return source.rows(name, by_day=by_day).with_columns(key=key, user=pieces.last())


def _make_kind(name: str, title: str, listing: str = "", key: pl.Expr | None = None, *, by_day: bool = False) -> Kind:
    """Declare a section that counts events and their distinct users.

    It reads the stored list of its own name, or `listing`. Its rows have that list's keys, or are grouped by `key`.
    """
    stored = LISTINGS[listing or name]
    parts: tuple[str, ...] = ()
    order = ""
    if key is None:
        key = col("key")
        parts = tuple(dimension.name for dimension in stored.by[:-1])  # the last is the user
        order = "count"
    elif by_day:
        parts = ("day",)

    def rows(material: Material) -> pl.DataFrame:
        found = _read_with_users(material.source, stored.name, by_day=by_day)
        users = col("user").filter(_HAS_USER).n_unique().cast(pl.Int64)
        cut = (col("user") == OTHER).any()
        return found.group_by(key=key).agg(col("count").sum(), users=users, cut=cut).sort("key")

    columns = ("count", "users")
    return Kind(name, title, rows, parts, columns=columns, order=order, needs="event", listing=stored, by_day=by_day)


def _count_returning_users(material: Material) -> pl.DataFrame:
    """Count each day's users, and those of them who were there the day before."""
    day_before = material.day_before()
    events = _read_with_users(material.source, _ACTIONS.name, by_day=True)
    parts = [events]
    if day_before:
        parts.append(_read_with_users(day_before.source, _ACTIONS.name, by_day=True))
    users = pl.concat(parts).filter(_HAS_USER).select("day", id="user")
    rows = retention.count_returning(material, events, {"users": users})
    return rows.with_columns(cut=OTHER in events["user"])


KINDS = [
    replace(_make_kind("events", _("Events"), _ACTIONS.name, pl.lit("all")), heading=_("Events")),
    _make_kind("events_daily", _("Events by day"), _ACTIONS.name, col("day").dt.strftime("%F"), by_day=True),
    _make_kind("event_actions", _("Events by action")),
    _make_kind("event_platforms", _("Events by platform")),
    _make_kind("event_devices", _("Events by device")),
    _make_kind("event_values", _("Events by value")),
    _make_kind("event_countries", _("Events by country")),
    _make_kind("event_cities", _("Events by city")),
    replace(
        _make_kind("event_retention", _("Users from the day before"), _ACTIONS.name, col("day"), by_day=True),
        rows=_count_returning_users,
        columns=("users", "returning_users"),
    ),
]
