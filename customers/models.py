"""Customers, vhosts and the people who may read their reports."""

import ipaddress
import re
from datetime import date, datetime, time, timedelta
from itertools import product
from typing import Any, ClassVar
from zoneinfo import ZoneInfo

from django.conf import settings
from django.contrib.auth.base_user import AbstractBaseUser, BaseUserManager
from django.contrib.auth.models import PermissionsMixin
from django.core.exceptions import ValidationError
from django.db import models
from django.db.models.functions import Lower
from django.utils.translation import gettext_lazy as _

from customers import names


def zone_choices() -> list[tuple[str, str]]:
    return [(zone, zone) for zone in sorted(names.zones())]


class HostNameField(models.CharField):
    def clean(self, value: Any, model_instance: models.Model | None) -> Any:
        name = names.normalise(str(value))
        if not (names.is_valid(name) or (isinstance(model_instance, Alias) and names.is_wildcard(name))):
            raise ValidationError(f"“{value}” is not a host name. Write it like shop.example.com.")
        return super().clean(name, model_instance)


class Customer(models.Model):
    name = models.CharField(max_length=200, unique=True)

    class Meta:
        ordering = ["name"]

    def __str__(self) -> str:
        return self.name


class Vhost(models.Model):
    name = HostNameField(max_length=253, unique=True, help_text="After a rename, the old name stays as an alias.")
    customer = models.ForeignKey(
        Customer,
        models.SET_NULL,
        null=True,
        blank=True,
        related_name="vhosts",
        help_text="Without a customer, only staff see this vhost.",
    )
    time_zone = models.CharField(
        max_length=64,
        blank=True,
        choices=zone_choices,
        help_text="Where its days begin and end. Blank follows the TIME_ZONE setting.",
    )
    visible_from = models.DateField(
        null=True,
        blank=True,
        help_text="The customer sees no earlier day. Set when the vhost comes from another customer; "
        "clear it to transfer the earlier days too.",
    )
    strict_bots = models.BooleanField(
        default=False,
        help_text="Also count as a bot whoever sent no referrer with any request all day. "
        "Leave this off for a site whose pages load no files of its own.",
    )
    # The moment at which `visible_from` began, which a later change of zone must not move.
    visible_at = models.DateTimeField(null=True, editable=False)
    # The id of the latest customer. It is no foreign key, as it must outlive that customer.
    holder = models.BigIntegerField(null=True, editable=False)
    discovered = models.BooleanField(default=False, editable=False)  # made by a load, and untouched since

    class Meta:
        ordering = ["name"]

    def __str__(self) -> str:
        return self.name

    def save(self, *args: Any, **kwargs: Any) -> None:
        """Keep the rule that a new customer doesn't inherit an old one's days, whoever changes the field."""
        if self.customer_id not in (None, self.holder):
            if self.holder is not None:
                self.visible_from = self.today() + timedelta(1)
            self.holder = self.customer_id
        if self.visible_from != Vhost.objects.filter(pk=self.pk).values_list("visible_from", flat=True).first():
            self.visible_at = self.visible_from and datetime.combine(self.visible_from, time.min, ZoneInfo(self.zone))
        self.discovered = False
        if kwargs.get("update_fields"):
            kwargs["update_fields"] = {*kwargs["update_fields"], "holder", "visible_from", "visible_at", "discovered"}
        super().save(*args, **kwargs)

    def first_visible_day(self) -> date:
        """The first day that lies wholly in the customer's time."""
        if self.visible_from is None or self.visible_at is None:
            return self.visible_from or date.min
        local = self.visible_at.astimezone(ZoneInfo(self.zone))
        return local.date() + timedelta(local.time() != time.min)

    @property
    def zone(self) -> str:
        return self.time_zone or settings.TIME_ZONE

    def today(self) -> date:
        return datetime.now(ZoneInfo(self.zone)).date()

    def clean(self) -> None:
        stored_name = Vhost.objects.filter(pk=self.pk).values_list("name", flat=True).first()
        if names.UNASSIGNED in (self.name, stored_name) and (self.customer_id or self.name != stored_name):
            raise ValidationError(f"“{names.UNASSIGNED}” holds many sites' lines, and stays with staff.")
        if alias := Alias.objects.filter(name=self.name).exclude(vhost=self.pk).first():
            raise ValidationError({"name": f"{self.name} is already an alias of {alias.vhost}."})
        _refuse_overlap(self, [self.name, *(self.aliases.values_list("name", flat=True) if self.pk else [])])


class Alias(models.Model):
    vhost = models.ForeignKey(Vhost, models.CASCADE, related_name="aliases")
    name = HostNameField(
        max_length=253, unique=True, help_text="Another name under which it is logged. One * stands for any text."
    )

    class Meta:
        ordering = ["name"]
        verbose_name_plural = "aliases"

    def __str__(self) -> str:
        return self.name

    def clean(self) -> None:
        """An alias swallows a vhost of its name that was merely discovered, but none that is in use."""
        if self.name == names.UNASSIGNED:
            raise ValidationError({"name": f"“{names.UNASSIGNED}” is reserved."})
        in_use = models.Q(holder__isnull=False) | models.Q(aliases__isnull=False) | models.Q(pk=self.vhost_id)
        vhost = getattr(self, "vhost", None)
        if vhost and self.name == vhost.name:
            raise ValidationError({"name": f"{self.name} is this vhost's own name."})
        if Vhost.objects.filter(in_use, name=self.name).exists():
            raise ValidationError(
                {"name": f"{self.name} is a vhost in use. To join two vhosts, merge them in the vhost list."}
            )
        if vhost:
            _refuse_overlap(vhost, [self.name])


def _refuse_overlap(vhost: Vhost, own_names: list[str]) -> None:
    """No name may fit the vhosts of two customers."""
    if vhost.customer_id is None:
        return
    others = Vhost.objects.exclude(customer=vhost.customer_id).exclude(customer=None).exclude(pk=vhost.pk)
    aliases = Alias.objects.filter(vhost__in=others)
    if any("*" in name for name in own_names):
        theirs = [*aliases.values_list("name", "vhost__name"), *others.values_list("name", "name")]
    else:
        theirs = list(aliases.filter(name__contains="*").values_list("name", "vhost__name"))
    for own, (other, owner) in product(own_names, theirs):
        if ("*" in own and names.overlap(own, other)) or ("*" in other and names.overlap(other, own)):
            raise ValidationError(f"{own} overlaps {other}, a name of another customer's vhost {owner}.")


class Rule(models.Model):
    """How a vhost's hits are counted. Rules apply in the order in which they were added."""

    class Kind(models.TextChoices):
        EXCLUDE_CLIENT = "exclude client", "Exclude clients in network"
        EXCLUDE_PATH = "exclude path", "Exclude paths like"
        EXCLUDE_AGENT = "exclude agent", "Exclude agents like"
        REWRITE = "rewrite", "Rewrite paths like"
        KEEP_PARAMETER = "keep parameter", "Keep query parameter"
        SEARCH_PARAMETER = "search parameter", "Take search terms from query parameter"
        TRUST_PROXY = "trust proxy", "Trust proxies in network"
        PAGE = "page", "Count as pages paths like"
        NOT_PAGE = "not page", "Don't count as pages paths like"

    vhost = models.ForeignKey(
        Vhost, models.CASCADE, null=True, blank=True, related_name="rules", help_text="Blank for every vhost."
    )
    kind = models.CharField(max_length=32, choices=Kind)
    pattern = models.CharField(
        max_length=500, help_text="A network such as 192.0.2.0/24, a parameter's name, or text in which * is anything."
    )
    replacement = models.CharField(
        max_length=500, blank=True, help_text="For a rewrite. $1 is what the first * stood for."
    )

    class Meta:
        ordering = ["pk"]

    def __str__(self) -> str:
        return f"{self.get_kind_display()} {self.pattern}"

    def clean(self) -> None:
        if bool(self.replacement) != (self.kind == self.Kind.REWRITE):
            raise ValidationError({"replacement": "A rewrite needs a replacement, and no other rule takes one."})
        if any(int(n) > self.pattern.count("*") for n in re.findall(r"\$([0-9])", self.replacement)):
            raise ValidationError({"replacement": "It names a * that the pattern doesn't have."})
        if not (self.pattern + self.replacement).isprintable():
            raise ValidationError("Write control characters percent-encoded, like %09.")
        if self.kind in (self.Kind.EXCLUDE_CLIENT, self.Kind.TRUST_PROXY):
            try:
                self.pattern = str(ipaddress.ip_network(self.pattern, strict=False))
            except ValueError:
                raise ValidationError({"pattern": "Write an address or a network, like 192.0.2.0/24."}) from None
        elif "paths" in self.get_kind_display() and (self.pattern[:1] not in "/*" or "?" in self.pattern):
            raise ValidationError({"pattern": "A path begins with / or *, and has no query."})


class EventPath(models.Model):
    """Where a vhost's apps and pages report actions, and what they call each parameter."""

    vhost = models.OneToOneField(Vhost, models.CASCADE, related_name="event_path")
    path = models.CharField(max_length=500, help_text="Such as /e. A * stands for any text.")
    action = models.CharField("parameter of the action", max_length=64, default="action", blank=True)
    platform = models.CharField("of the platform", max_length=64, default="platform", blank=True)
    device = models.CharField("of the device", max_length=64, default="device", blank=True)
    user = models.CharField("of the user's id", max_length=64, default="user_id", blank=True)
    values = models.CharField("of values", max_length=500, default="v1, v2", blank=True, help_text="Up to 10.")

    def __str__(self) -> str:
        return self.path

    def value_names(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(re.findall(r"[^\s,;]+", self.values)))

    def clean(self) -> None:
        if self.path[:1] not in "/*" or "?" in self.path or not self.path.isprintable():
            raise ValidationError({"path": "A path begins with / or *, and has no query."})
        if len(self.value_names()) > 10:
            raise ValidationError({"values": "Name up to 10 parameters."})
        for name in (self.action, self.platform, self.device, self.user, *self.value_names()):
            if not name.isprintable() or re.search(r"[\s&=?#]", name):
                raise ValidationError(f"“{name}” is no parameter's name. Write just the name, like user_id.")


class UserManager(BaseUserManager["User"]):
    def get_by_natural_key(self, username: str | None) -> "User":
        return self.get(email__iexact=username)

    def create_user(self, email: str, password: str | None = None, **fields: Any) -> "User":
        user = self.model(email=self.normalize_email(email), **fields)
        user.set_password(password)
        user.save()
        return user

    def create_superuser(self, email: str, password: str | None = None) -> "User":
        return self.create_user(email, password, sees_all_reports=True, is_staff=True, is_superuser=True)


class User(AbstractBaseUser, PermissionsMixin):
    email = models.EmailField(_("email address"), unique=True)
    is_active = models.BooleanField("active", default=True, help_text="Untick to end logins and tokens.")
    sees_all_reports = models.BooleanField(default=False, help_text="Staff: reads every vhost's reports.")
    is_staff = models.BooleanField("may use the admin", default=False)

    objects: ClassVar[UserManager] = UserManager()

    USERNAME_FIELD = EMAIL_FIELD = "email"

    class Meta:
        ordering = ["email"]
        constraints = [
            models.UniqueConstraint(
                Lower("email"), name="one_user_per_address", violation_error_message="That address is taken."
            )
        ]


class Membership(models.Model):
    class Role(models.TextChoices):
        OWNER = "owner"
        TEAMMATE = "teammate"

    user = models.ForeignKey(User, models.CASCADE, related_name="memberships")
    customer = models.ForeignKey(Customer, models.CASCADE, related_name="memberships")
    role = models.CharField(max_length=16, choices=Role, default=Role.TEAMMATE)
    # A flag of its own, so that losing the last listed vhost doesn't open all the others.
    limited = models.BooleanField(default=False, help_text="Sees only the vhosts listed here.")
    vhosts = models.ManyToManyField(Vhost, blank=True, related_name="+")

    class Meta:
        constraints = [models.UniqueConstraint(fields=["user", "customer"], name="one_membership")]

    def __str__(self) -> str:
        return f"{self.user} at {self.customer}"


class Token(models.Model):
    """An API token. Only its hash is kept."""

    user = models.ForeignKey(User, models.CASCADE, related_name="tokens")
    digest = models.CharField(max_length=64, unique=True, editable=False)
    ending = models.CharField("ends with", max_length=4, editable=False)
    created = models.DateTimeField(auto_now_add=True)

    def __str__(self) -> str:
        return f"…{self.ending}"
