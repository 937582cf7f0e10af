"""Giving many vhosts their customers at once."""

from collections.abc import Sequence

from django.core.exceptions import ValidationError
from django.db import transaction

from customers import lapsing, names
from customers.models import Alias, Vhost
from customers.models.vhosts import refuse_overlaps, settle


@transaction.atomic
def save_all(vhosts: list[Vhost], new_aliases: Sequence[tuple[str, Vhost]] = ()) -> None:
    """Save new and changed vhosts and add aliases, by the rules of `Vhost.save` and `Vhost.clean`, in a few queries."""
    if any(vhost.name == names.UNASSIGNED and vhost.customer_id for vhost in vhosts):
        raise ValidationError(f"“{names.UNASSIGNED}” holds many sites' lines, and stays with staff.")
    settle(vhosts)

    all_names = [(vhost.name, vhost) for vhost in vhosts]
    by_id = {vhost.pk: vhost for vhost in vhosts if vhost.pk}
    for name, vhost_id in Alias.objects.filter(vhost__in=by_id).values_list("name", "vhost"):
        all_names.append((name, by_id[vhost_id]))
    all_names.extend(new_aliases)
    refuse_overlaps(all_names)

    fields = ["customer", "time_zone", "masked", *Vhost.SETTLED]
    Vhost.objects.bulk_create(vhosts, 1000, update_conflicts=True, unique_fields=["name"], update_fields=fields)
    lapsing.end_links_of_moved(vhosts)
    Alias.objects.bulk_create(Alias(name=name, vhost=vhost) for name, vhost in new_aliases)
