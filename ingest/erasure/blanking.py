"""Which hits and events the tombstones cover, and emptying those.

An erased row keeps its place and its time, and loses all else. Were it dropped, two copies of a log would no longer be
found to be the same, and the other vhosts' lines in them would count twice.
"""

from collections.abc import Iterable
from datetime import datetime

import polars as pl
from django.db.models import Max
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
    stones = {name: until or LAST for name, until in Tombstone.objects.order_by("until").values_list("name", "until")}
    wanted = set(wanted) if stones else set()
    wildcards, folders = [n for n in stones if "*" in n], [n for n in stones if n.startswith(FOLDER)]
    free = wanted - resolve(wanted).keys() - {names.DEFAULT} if wildcards else set()
    pairs = [*((name, name) for name in wanted & stones.keys()), *names.overlapping(wildcards, free)]
    pairs += [(root, name) for name in wanted if name.startswith(FOLDER) for root in folders if name.startswith(root)]
    return {name: stones[stone] for stone, name in sorted(pairs, key=lambda pair: stones[pair[0]])}


def applied(hits: pl.DataFrame, logs: Iterable[Log]) -> pl.DataFrame:
    return hits if (blank := of_hits(hits, logs)) is None else blank


def of_hits(hits: pl.DataFrame, logs: Iterable[Log]) -> pl.DataFrame | None:
    """None if there is nothing to erase."""
    if hits.is_empty() or not Tombstone.objects.exists():
        return None
    states = [LogState(log.pk, log.size, log.vhost, log.vhost_outranks) for log in logs]
    # The lines without a name were one site's only in the logs that there were then.
    last_log = Tombstone.objects.filter(name=names.DEFAULT).aggregate(pk=Max("last_log"))["pk"]
    name = detail.logged_name(states, names.DEFAULT)
    name = name if last_log is None else pl.when((name != names.DEFAULT) | (col("log") <= last_log)).then(name)
    if not (erased := _covered(hits, name)).any():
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
    own_site = pl.when(~col("log").is_in([state.id for state in states if state.vhost_outranks])).then(site)
    if not (erased := _covered(named, detail.logged_name(states, "")) | _covered(events, own_site)).any():
        return None
    empty = {"site": names.ERASED, "level": "", "pattern": "", "text": "", "group": 0}
    return events.with_columns(pl.when(erased).then(pl.lit(v)).otherwise(name).alias(name) for name, v in empty.items())


def _covered(rows: pl.DataFrame, name: pl.Expr) -> pl.Series:
    logged = rows.with_columns(name=name)["name"]
    until = logged.replace_strict(ends(logged.unique().drop_nulls()), default=None, return_dtype=rows["time"].dtype)
    return (rows["time"] < until).fill_null(False)
