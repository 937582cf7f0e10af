"""Links and invitations record their end. Those that don't work at this moment have ended, and so have such tokens."""

from typing import Any

from django.db import migrations, models
from django.db.models import Exists, F, OuterRef, Q


def end_lapsed(apps: Any, schema_editor: Any) -> None:
    User, Membership = apps.get_model("customers", "User"), apps.get_model("customers", "Membership")
    permission = apps.get_model("auth", "Permission").objects.filter(
        content_type__app_label="customers", codename="change_membership"
    )
    has_permission = Q(is_superuser=True) | Q(user_permissions__in=permission) | Q(groups__permissions__in=permission)
    admins = User.objects.filter(has_permission, is_staff=True)
    ownership = Membership.objects.filter(
        user=OuterRef("author"), customer=OuterRef("customer"), role="owner", limited=False
    )
    manages = Q(author__is_active=True, customer__is_active=True) & (Q(author__in=admins) | Exists(ownership))

    links = apps.get_model("customers", "ShareLink").objects
    links.exclude(pk__in=links.filter(manages, vhost__customer=F("customer"))).update(ended=True)

    invitations = apps.get_model("customers", "Invitation").objects
    to_the_staff = Q(customer=None, author__is_active=True, author__is_superuser=True)
    invitations.exclude(pk__in=invitations.filter(manages | to_the_staff)).update(ended=True)

    access = Q(sees_all_reports=True) | Q(is_staff=True) | Q(memberships__customer__is_active=True)
    with_access = User.objects.filter(access, is_active=True)
    apps.get_model("customers", "Token").objects.exclude(user__in=with_access).delete()


class Migration(migrations.Migration):
    dependencies = [("customers", "0004_ended_logins")]
    operations = [
        migrations.AddField("invitation", "ended", models.BooleanField(default=False, editable=False)),
        migrations.AddField("sharelink", "ended", models.BooleanField(default=False, editable=False)),
        migrations.RunPython(end_lapsed, migrations.RunPython.noop),
    ]
