"""Which vhost a logged name belongs to."""

from collections.abc import Iterable

from django.db.models import Q

from customers import names
from customers.models import Alias, Vhost

MOST_NAMES_IN_A_QUERY = 2000  # past this, reading all vhosts is quicker


def resolve(wanted: Iterable[str]) -> dict[str, Vhost]:
    """Find the vhost of each of these names. Those that have none are left out.

    The first of these applies: an alias, a vhost that staff keep, the longest wildcard, a discovered vhost.
    An alias outranks a vhost's own name because that is how two vhosts merge.
    """
    wanted = set(wanted)
    aliases = Alias.objects.select_related("vhost")
    vhosts = Vhost.objects.all()
    if len(wanted) <= MOST_NAMES_IN_A_QUERY:
        aliases = aliases.filter(Q(name__in=wanted) | Q(name__contains="*"))
        vhosts = vhosts.filter(name__in=wanted)
    by_alias = {alias.name: alias.vhost for alias in aliases}
    found = {vhost.name: vhost for vhost in vhosts if vhost.name in wanted}

    wildcards = [name for name in by_alias if "*" in name]
    ordinary_names = wanted - {names.DEFAULT, names.UNASSIGNED}
    unclaimed = (name for name in ordinary_names if name not in found or found[name].discovered)
    matches = sorted(names.overlapping(wildcards, unclaimed), key=_rank_match)
    for wildcard, name in reversed(matches):  # the best comes last, and overwrites the others
        found[name] = by_alias[wildcard]

    for name, vhost in by_alias.items():
        if name in wanted:
            found[name] = vhost
    return found


def _rank_match(match: tuple[str, str]) -> tuple[int, str]:
    """Sort the longest wildcard first, and equally long ones by the alphabet."""
    wildcard, _ = match
    return -len(wildcard), wildcard
