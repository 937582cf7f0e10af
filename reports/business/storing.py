"""Previewing, storing and removing figures."""

from collections import defaultdict
from dataclasses import dataclass, field
from datetime import date
from decimal import Decimal
from typing import Any, NamedTuple

from django.db import connection
from django.db.models import Count, Max, Min, QuerySet, Sum

from customers import names
from customers.access import Reader, guard
from customers.models import Vhost
from customers.resolving import resolve
from ingest import locks
from reports.business import reading
from reports.business.amounts import plain
from reports.business.layout import figure_name
from reports.business.reading import Options, Reading
from reports.business.sheets import BadFile, quoted
from reports.engine.query import parse_day
from reports.models import BusinessFigure
from reports.wording.exceptions import BadQuery

CHANGES_SHOWN, OMISSIONS_SHOWN = 20, 20
FATES = ("new", "replaced", "unchanged", "removed")
_REMOVE = """DELETE FROM reports_businessfigure f USING unnest(%s::bigint[], %s::date[], %s::text[]) AS u(v, d, n)
             WHERE (f.vhost_id, f.day, f.name) = (u.v, u.d, u.n)"""
_ADD = """INSERT INTO reports_businessfigure (vhost_id, day, name, value)
          SELECT * FROM unnest(%s::bigint[], %s::date[], %s::text[], %s::numeric[])"""


class Key(NamedTuple):
    vhost: int
    day: date
    figure: str


@dataclass
class Outcome:
    """What a file does, or would do, to the stored figures."""

    stored: bool
    read_as: dict[str, str]
    left_out: list[str]
    counts: dict[str, int] = field(default_factory=lambda: dict.fromkeys(FATES, 0))
    figures: list[dict[str, Any]] = field(default_factory=list)
    changes: list[dict[str, Any]] = field(default_factory=list)  # the first few, replacements first

    def in_words(self) -> str:
        return ", ".join(f"{count:,} {fate}" for fate, count in self.counts.items())


def take(name: str, data: bytes, options: Options, *, preview: bool) -> Outcome:
    """All of a file or none of it. It replaces each figure that it has, on each vhost-day that it has."""
    found = reading.read(name, data, options)
    if preview:
        return _compared(found, options, stored=False)[0]
    with locks.ledger(), connection.cursor() as cursor:  # neither another upload nor a merge comes between
        outcome, changed = _compared(found, options, stored=True)
        rows = [(key.vhost, str(key.day), key.figure, value) for key, value in changed.items()]
        cursor.execute(_REMOVE, [[row[n] for row in rows] for n in range(3)])
        cursor.execute(_ADD, [[row[n] for row in rows if row[3] is not None] for n in range(4)])
    return outcome


def _compared(found: Reading, options: Options, *, stored: bool) -> tuple[Outcome, dict[Key, Decimal | None]]:
    vhosts = _vhosts(found, options.vhost)
    given: dict[Key, Decimal | None] = {}
    for each in found.values:  # the names of one vhost add up, as their traffic does
        earlier = given.get(key := Key(vhosts[each.vhost].pk, each.day, each.figure))
        given[key] = each.value if earlier is None else earlier + (each.value or 0)
    ids, days, figures = map(set, zip(*given, strict=True))
    kept = BusinessFigure.objects.filter(vhost__in=ids, day__range=(min(days), max(days)), name__in=figures)
    old = {row[:3]: row[3] for row in kept.values_list("vhost", "day", "name").annotate(total=Sum("value"))}
    more = len(found.left_out[OMISSIONS_SHOWN:])
    outcome = Outcome(stored, found.how, found.left_out[:OMISSIONS_SHOWN] + [f"and {more:,} more"] * bool(more))
    changed, by_figure = {}, defaultdict(list)
    for key, value in given.items():
        if value is not None:
            by_figure[key.figure].append((key, value))
        if value != (before := old.get(key)):
            changed[key] = value
            outcome.counts["new" if before is None else "removed" if value is None else "replaced"] += 1
        elif value is not None:
            outcome.counts["unchanged"] += 1
    outcome.figures = [_summary(figure, values) for figure, values in sorted(by_figure.items())]
    named = {vhost.pk: vhost.name for vhost in vhosts.values()}
    for key in sorted(changed, key=lambda key: (key not in old, key))[:CHANGES_SHOWN]:
        texts = {"old": old.get(key), "new": changed[key]}
        change = {"vhost": named[key.vhost], "day": key.day, "figure": key.figure}
        outcome.changes.append(change | {n: None if value is None else plain(value) for n, value in texts.items()})
    return outcome, changed


def _summary(figure: str, values: list[tuple[Key, Decimal]]) -> dict[str, Any]:
    days = [key.day for key, _ in values]
    return {
        "figure": figure,
        "vhosts": len({key.vhost for key, _ in values}),
        "first": min(days),
        "last": max(days),
        "values": len(values),
        "total": plain(sum((value for _, value in values), Decimal())),
    }


def _vhosts(found: Reading, chosen: str) -> dict[str, Vhost]:
    values = found.values
    vhosts = resolve(filter(names.is_valid, {names.normalise(chosen), *(each.vhost for each in values)}))
    for name, other in resolve(filter(names.is_valid, found.hosts_left_out)).items():
        if other not in vhosts.values():
            remedy = "If these are its figures, put that in a column named “vhost”. If not, remove it."
            raise BadFile(found.hosts_left_out[name], f"it mentions the vhost {name}. {remedy}")
    only = vhosts.get(names.normalise(chosen))
    for each in values:
        if each.vhost not in vhosts:
            problem = f"there is no vhost {quoted(each.vhost)}. Correct it, or add the vhost or an alias in the admin."
            raise BadFile(each.place, problem)
        if chosen and vhosts[each.vhost] != only:
            raise BadFile(each.place, f"it names {each.vhost}, but “vhost” is set to {quoted(chosen)}. Clear that.")
    return vhosts


def selected(reader: Reader, vhost: str, figure: str, first: str, last: str) -> QuerySet[BusinessFigure]:
    """Those to remove. A blank figure stands for all."""
    if not vhost:
        raise BadQuery("Name the vhost whose figures are to go.")
    days = parse_day(first, "first day (from)"), parse_day(last, "last day (to)")
    rows = BusinessFigure.objects.filter(vhost=guard(reader, [vhost])[0].vhost, day__range=days)
    return rows.filter(name=figure_name(figure.replace("\0", ""))) if figure.strip() else rows


def inventory(rows: QuerySet[BusinessFigure]) -> QuerySet[Any]:
    """What there is of each vhost's figures."""
    facts = {"first": Min("day"), "last": Max("day"), "days": Count("day", distinct=True), "total": Sum("value")}
    return rows.values("vhost__name", "name").annotate(**facts).order_by("vhost__name", "name")
