"""Which vhost a logged name belongs to."""

from collections.abc import Iterable

from django.db.models import Q

from customers import names
from customers.models import Alias, Vhost

MOST_NAMES_IN_A_QUERY = 2000  # past this, reading all vhosts is quicker


def resolve(wanted: Iterable[str]) -> dict[str, Vhost]:
    """The first that applies: an alias, a vhost that staff keep, the longest wildcard, a discovered vhost.

    An alias outranks a vhost's own name because that is how two vhosts merge.
    """
    wanted = set(wanted)
    named = Q(name__in=wanted) if len(wanted) <= MOST_NAMES_IN_A_QUERY else Q()
    aliases = Alias.objects.filter(named and named | Q(name__contains="*")).select_related("vhost")
    exact = {alias.name: alias.vhost for alias in aliases}
    found = {vhost.name: vhost for vhost in Vhost.objects.filter(named) if vhost.name in wanted}
    free = (name for name in wanted - {names.DEFAULT, names.UNASSIGNED} if name not in found or found[name].discovered)
    pairs = sorted(names.overlapping((name for name in exact if "*" in name), free), key=lambda p: (-len(p[0]), p[0]))
    found |= {name: exact[wildcard] for wildcard, name in reversed(pairs)}
    return found | {name: vhost for name, vhost in exact.items() if name in wanted}
