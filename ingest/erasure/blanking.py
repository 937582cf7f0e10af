"""Which hits and events the tombstones cover, and emptying those.

An erased row keeps its place and its time, and loses all else. Were it dropped, two copies of a log would no longer be
found to be the same, and the other vhosts' lines in them would count twice.
"""

from collections.abc import Iterable
from datetime import datetime

import polars as pl
from polars import col

from customers import names
from customers.resolving import resolve
from ingest import detail
from ingest.detail import LogState
from ingest.errorlogs.placing import FOLDER, NAMELESS
from ingest.formats.times import LAST
from ingest.models import DocumentRoot, Log, Tombstone

_KEPT = ("log", "line", "cut_at", "time", "piece")


def ends(wanted: Iterable[str]) -> dict[str, datetime]:
    """Those of these names that are erased, each with the moment until which. A wildcard yields to any vhost."""
    stones = list(Tombstone.objects.values_list("name", "until"))
    wanted = set(wanted) if stones else set()
    free = wanted - resolve(wanted).keys() - {names.DEFAULT} if any("*" in name for name, _ in stones) else set()
    found: dict[str, datetime] = {}
    for pattern, until in stones:
        if pattern.startswith(FOLDER):
            fitting = {name for name in wanted if name.startswith(pattern)}
        else:
            fitting = {name for name in free if names.overlap(pattern, name)} if "*" in pattern else {pattern} & wanted
        found |= {name: max(until or LAST, found.get(name, until or LAST)) for name in fitting}
    return found


def of_hits(hits: pl.DataFrame, logs: Iterable[Log]) -> pl.DataFrame | None:
    """None if there is nothing to erase."""
    if hits.is_empty() or not Tombstone.objects.exists():
        return None
    states = [LogState(log.pk, log.size, log.vhost, log.vhost_outranks) for log in logs]
    if not (erased := _covered(hits, detail.logged_name(states, names.DEFAULT))).any():
        return None
    emptied = pl.when(~erased).then(pl.exclude(*_KEPT, "vhost")).name.keep()
    return hits.with_columns(emptied, vhost=pl.when(erased).then(pl.lit(names.ERASED)).otherwise("vhost"))


def of_events(events: pl.DataFrame, logs: Iterable[Log]) -> pl.DataFrame | None:
    """An event goes by its file's path, its own name, a document root, and last by the vhost given to its log."""
    if events.is_empty() or not Tombstone.objects.exists():
        return None
    site, states = col("site"), [LogState(log.pk, log.size, log.vhost, log.vhost_outranks) for log in logs]
    roots = [f"{FOLDER}{path}/" for path in DocumentRoot.objects.exclude(vhost=None).values_list("path", flat=True)]
    is_nameless = site.is_in(NAMELESS) | (site.str.starts_with(FOLDER) & ~site.str.contains_any([*roots, "\n"]))
    named = events.with_columns(vhost=pl.when(~is_nameless).then(site))
    if not (erased := _covered(named, detail.logged_name(states, "")) | _covered(events, site)).any():
        return None
    empty = {"site": names.ERASED, "level": "", "pattern": "", "text": "", "group": 0}
    return events.with_columns(pl.when(erased).then(pl.lit(v)).otherwise(name).alias(name) for name, v in empty.items())


def _covered(rows: pl.DataFrame, name: pl.Expr) -> pl.Series:
    logged = rows.with_columns(name=name)["name"]
    until = logged.replace_strict(ends(logged.unique()), default=None, return_dtype=rows["time"].dtype)
    return (rows["time"] < until).fill_null(False)
