"""Previewing, storing and removing figures."""

from collections import defaultdict
from collections.abc import Collection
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
from reports.business.amounts import write_plainly
from reports.business.layout import normalise_name
from reports.business.reading import FileReading, ReadingOptions
from reports.business.sheets import BadFile, quoted
from reports.engine.query import parse_day
from reports.models import BusinessFigure
from reports.wording.exceptions import BadQuery

CHANGES_SHOWN = 20
OMISSIONS_SHOWN = 20
FATES = ("new", "replaced", "unchanged", "removed")
_REMOVE = """DELETE FROM reports_businessfigure f USING unnest(%s::bigint[], %s::date[], %s::text[]) AS u(v, d, n)
             WHERE (f.vhost_id, f.day, f.name) = (u.v, u.d, u.n)"""
_ADD = """INSERT INTO reports_businessfigure (vhost_id, day, name, value)
          SELECT * FROM unnest(%s::bigint[], %s::date[], %s::text[], %s::numeric[])"""


class Key(NamedTuple):
    """What identifies one stored value."""

    vhost: int
    day: date
    figure: str


Values = dict[Key, Decimal | None]  # None stands for an empty cell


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


def store_file(name: str, data: bytes, options: ReadingOptions, *, preview: bool) -> Outcome:
    """Store all of a file's figures, or raise BadFile and store none. A preview only says what would change.

    Each value replaces the stored one of its figure, vhost and day. An empty cell removes that.
    """
    found = reading.read(name, data, options)
    if preview:
        outcome, _changed = _compare_with_stored(found, options, stored=False)
        return outcome
    with locks.ledger():  # so that neither another upload nor a merge comes between
        outcome, changed = _compare_with_stored(found, options, stored=True)
        _write_changes(changed)
    return outcome


def _write_changes(changed: Values) -> None:
    added = {key: value for key, value in changed.items() if value is not None}
    with connection.cursor() as cursor:
        cursor.execute(_REMOVE, _split_into_arrays(changed))
        cursor.execute(_ADD, [*_split_into_arrays(added), list(added.values())])


def _split_into_arrays(keys: Collection[Key]) -> list[list[Any]]:
    """Turn keys into an array for each field, so that one statement can take any number of them."""
    return [[key.vhost for key in keys], [str(key.day) for key in keys], [key.figure for key in keys]]


def _compare_with_stored(found: FileReading, options: ReadingOptions, *, stored: bool) -> tuple[Outcome, Values]:
    """Return what a file does to the stored figures, and those of its values that differ from them."""
    vhosts = _resolve_vhosts(found, options.vhost)
    given = _add_up_by_vhost(found, vhosts)
    old = _read_stored(given)
    outcome = Outcome(stored, found.how, found.left_out[:OMISSIONS_SHOWN])
    more = len(found.left_out) - OMISSIONS_SHOWN
    if more > 0:
        outcome.left_out.append(f"and {more:,} more")

    changed: Values = {}
    by_figure = defaultdict(list)
    for key, value in given.items():
        if value is not None:
            by_figure[key.figure].append((key, value))
        before = old.get(key)
        if value != before:
            changed[key] = value
        if value is not None or before is not None:
            outcome.counts[_name_fate(before, value)] += 1
    outcome.figures = [_summarise_figure(figure, values) for figure, values in sorted(by_figure.items())]
    outcome.changes = _describe_first_changes(changed, old, vhosts)
    return outcome, changed


def _add_up_by_vhost(found: FileReading, vhosts: dict[str, Vhost]) -> Values:
    """Add up the values that are given for several names of one vhost, as their traffic adds up too."""
    given: Values = {}
    for each in found.values:
        key = Key(vhosts[each.vhost].pk, each.day, each.figure)
        earlier = given.get(key)
        if earlier is None:
            given[key] = each.value
        elif each.value is not None:
            given[key] = earlier + each.value
    return given


def _read_stored(keys: Collection[Key]) -> Values:
    """Read the stored values of these keys, and perhaps of others, in one query."""
    days = {key.day for key in keys}
    rows = BusinessFigure.objects.filter(
        vhost__in={key.vhost for key in keys},
        day__range=(min(days), max(days)),
        name__in={key.figure for key in keys},
    )
    totals = rows.values_list("vhost", "day", "name").annotate(total=Sum("value"))
    return {Key(vhost, day, figure): total for vhost, day, figure, total in totals}


def _name_fate(before: Decimal | None, value: Decimal | None) -> str:
    if before is None:
        return "new"
    if value is None:
        return "removed"
    if value == before:
        return "unchanged"
    return "replaced"


def _describe_first_changes(changed: Values, old: Values, vhosts: dict[str, Vhost]) -> list[dict[str, Any]]:
    """Describe a few changes for the preview. Those that overwrite a stored value matter most, and come first."""
    names_by_id = {vhost.pk: vhost.name for vhost in vhosts.values()}
    changes = []
    for key in sorted(changed, key=lambda key: (key not in old, key))[:CHANGES_SHOWN]:
        change: dict[str, Any] = {"vhost": names_by_id[key.vhost], "day": key.day, "figure": key.figure}
        for side, value in [("old", old.get(key)), ("new", changed[key])]:
            change[side] = None if value is None else write_plainly(value)
        changes.append(change)
    return changes


def _summarise_figure(figure: str, values: list[tuple[Key, Decimal]]) -> dict[str, Any]:
    days = [key.day for key, _ in values]
    return {
        "figure": figure,
        "vhosts": len({key.vhost for key, _ in values}),
        "first": min(days),
        "last": max(days),
        "values": len(values),
        "total": write_plainly(sum((value for _, value in values), Decimal())),
    }


def _resolve_vhosts(found: FileReading, chosen: str) -> dict[str, Vhost]:
    """Find the vhost of each name in the file. `chosen` is the option "vhost".

    Raise BadFile for an unknown name, or if the figures might go to the wrong vhost, whose customer would see them.
    """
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


def select_figures(reader: Reader, vhost: str, figure: str, first: str, last: str) -> QuerySet[BusinessFigure]:
    """Select the stored values that someone asks to remove. A blank figure stands for all."""
    if not vhost:
        raise BadQuery("Name the vhost whose figures are to go.")
    first_day = parse_day(first, "first day (from)")
    last_day = parse_day(last, "last day (to)")
    grant = guard(reader, [vhost])[0]
    rows = BusinessFigure.objects.filter(vhost=grant.vhost, day__range=(first_day, last_day))
    if figure.strip():
        rows = rows.filter(name=normalise_name(figure.replace("\0", "")))  # Postgres refuses a NUL
    return rows


def remove_figures(rows: QuerySet[BusinessFigure], *, preview: bool = False) -> int:
    """Delete these values, and return how many they were. A preview only counts them."""
    if preview:
        return rows.count()
    count, _by_model = rows.delete()
    return count


def take_inventory(rows: QuerySet[BusinessFigure]) -> QuerySet[Any]:
    """Sum up each vhost's figures among these rows: the first and last day, how many days, and the total."""
    facts = {"first": Min("day"), "last": Max("day"), "days": Count("day", distinct=True), "total": Sum("value")}
    return rows.values("vhost__name", "name").annotate(**facts).order_by("vhost__name", "name")
